"""Stores measurements in results.jsonl, and renders the manual's tables from it and the cards.

python benchmarks/tables.py

In a page, the table after the line `<!-- table: NAME -->` is replaced. A record's `table` is that
name, and its other keys are column headings.
"""

import json
import re
import statistics
from pathlib import Path

from absl import flags

ROOT = Path(__file__).parent.parent
RESULTS = ROOT / "benchmarks/results.jsonl"
PEER = "PyTorch peer"
HEADLINE_TASKS = {
    "cats": ("[cat faces, 128×128](docs/photos.md#results)", "mcgan"),
    "flowers": ("[flowers, 128×128](docs/photos.md#results)", "mcgan"),
    "facades": ("[label maps to facades](docs/translation.md#results)", "pix2pix"),
    "horse2zebra": ("[horses to zebras](docs/translation.md#results)", "cyclegan"),
    "fashion_mnist": ("[Fashion-MNIST](docs/performance.md#time-to-quality)", "mcgan"),
}
HEADLINE_MACHINE = "Zen 3"
CARD_COLUMNS = {
    ("Fréchet distance", "timm/resnet18.a1_in1k"): "FD-R18",
    ("recall", "timm/resnet18.a1_in1k"): "recall",
    ("Fréchet distance", "facebook/dinov2-small"): "FD-DINO",
    ("Fréchet distance", "timm/inception_v3.tv_in1k"): "Inception FID",
}
MACHINE = flags.DEFINE_string("machine", "this machine", "The hardware's name in the results.")


def read_records(path=RESULTS):
    return list(map(json.loads, path.read_text("utf-8").splitlines())) if path.exists() else []


def write_records(records, path=RESULTS):
    path.write_text("".join(json.dumps(x, ensure_ascii=False) + "\n" for x in records), "utf-8")


def replace_table(name, rows):
    """Store `rows`, with --machine, as the only records of table `name`, and print them."""
    others = [record for record in read_records() if record["table"] != name]
    rows = [{"table": name, "machine": MACHINE.value} | row for row in rows]
    write_records(others + rows)
    print(render_table(rows))


def aggregate_runs(records):
    """Return each run's median over its seeds, with the peer at its longest budget only."""
    groups = {}
    for record in records:
        key = tuple(record[name] for name in ("machine", "data", "recipe", "seconds"))
        groups.setdefault(key, []).append(record)
    rows = []
    for (*run, seconds), group in sorted(groups.items()):
        if run[2] != PEER or seconds == max(key[3] for key in groups if list(key[:3]) == run):
            medians = {
                name: statistics.median(record[name] for record in group)
                for name, value in group[0].items()
                if not isinstance(value, str)
            }
            rows.append(group[0] | medians | {"seeds": len(group)})
    return rows


def compute_headline(records):
    runs = aggregate_runs([x for x in records if "seed" in x and x["machine"] == HEADLINE_MACHINE])
    for data, (task, recipe) in HEADLINE_TASKS.items():
        ours, peer = (
            {
                run["seconds"]: run.get("FD-DINO", run.get("FD-R18"))
                for run in runs
                if (run["data"], run["recipe"]) == (data, name)
            }
            for name in (recipe, PEER)
        )
        ((budget, peer_distance),) = peer.items()
        seconds = min(x for x, distance in ours.items() if distance <= peer_distance)
        yield {
            "task": task,
            "the peer": peer_distance,
            "tfgan_zoo": ours.get(budget),
            "distance ratio": f"{ours[budget] / peer_distance:.2f}" if budget in ours else None,
            "passes the peer within": f"{seconds} s",
            "time ratio": f"{seconds / budget:.2f}",
        }


def read_cards():
    for path in sorted(ROOT.glob("export/pretrained/*/*/README.md")):
        text, name = path.read_text("utf-8"), "/".join(path.parts[-3:-1])
        row = {
            "name": f"[`{name}`](../export/pretrained/{name}/README.md)",
            "model": re.search(r"^(.*)\. It trained", text, re.M)[1],
        }
        for (score, extractor), heading in CARD_COLUMNS.items():
            match = re.search(rf"^{score} +(\S+) +{extractor}", text, re.M)
            row[heading] = match and float(match[1])
        yield row


def select_rows(name, records):
    if name == "headline":
        return list(compute_headline(records))
    if name == "pretrained":
        return list(read_cards())
    rows = [record for record in records if record["table"] == name]
    if "seed" not in rows[0]:
        return rows
    rows = aggregate_runs(rows)
    # The page's text states a machine or seed count that all rows share.
    constant = [key for key in ("machine", "seeds") if len({row[key] for row in rows}) == 1]
    return [{k: v for k, v in row.items() if k not in ("seed", *constant)} for row in rows]


def format_cell(value):
    if value is None or isinstance(value, str):
        return value or ""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def render_table(rows):
    headings = [key for key in dict.fromkeys(key for row in rows for key in row) if key != "table"]
    lines = [headings, *([format_cell(row.get(key)) for key in headings] for row in rows)]
    header, *body = ("| " + " | ".join(cells) + " |\n" for cells in lines)
    return header + "|---" * len(headings) + "|\n" + "".join(body)


def render_page(text):
    records = read_records()
    return re.sub(
        r"(<!-- table: (\w+) -->\n)(?:\|.*\n)*",
        lambda match: match[1] + render_table(select_rows(match[2], records)),
        text,
    )


if __name__ == "__main__":
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        page.write_text(render_page(page.read_text("utf-8")), "utf-8")
