"""report.html: one self-contained page that summarises a run."""

import base64
import html
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from tfgan_zoo import previews
from tfgan_zoo.config.options import format_value, get_short_name
from tfgan_zoo.config.settings import Settings
from tfgan_zoo.metrics.memorisation import Memorisation
from tfgan_zoo.storage import files
from tfgan_zoo.storage.assessment import Assessment
from tfgan_zoo.storage.run_directory import RunDirectory
from tfgan_zoo.training.metrics_logger import COLLAPSE_THRESHOLD

_MAX_PREVIEWS, _MAX_CURVE_POINTS = 6, 2000
_PANELS = {
    "Losses": (None, "critic_loss", "generator_loss", "auxiliary_loss"),
    "Reconstruction": (None, "feature_loss", "l1_loss", "cycle_loss", "mse_loss"),
    "Held-out score (lower is better)": (None, "sliced_wasserstein"),
    "The critic on held-out examples": (0.5, "held_out_accuracy", "held_out_overfit"),
    "The value V (−log 4 at the optimum)": (-math.log(4), "value", "held_out_value"),
    "The lower bound on the JSD": (0, "held_out_jsd_bound"),
    "Mean distance": (0, "mean_distance", "held_out_mean_distance"),
    "Covariance distance": (0, "covariance_distance", "held_out_covariance_distance"),
    "Diversity and augmentation": (None, "diversity", "augment_probability"),
}
"""Each title, the target value, and the metrics."""
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 60rem; margin: 2rem auto; padding: 0 1rem }
img { max-width: 100% } td { padding: 0 1rem 0 0 } td, h1, p { overflow-wrap: anywhere }
.previews { display: grid; grid-template-columns: repeat(auto-fill, minmax(16rem, 1fr)); gap: 1rem }
figure { margin: 0 } .previews img, figure img { width: 100% }
figure img { image-rendering: pixelated }
#verdict { background: #eef3fa; border-radius: .5rem; padding: .5rem 1rem }
"""


def summarize_run(
    rows: list[dict[str, float]], exported_step: int, memorisation: Memorisation | None
) -> list[str]:
    """Return sentences, the most severe first."""
    scored = [row for row in rows if "sliced_wasserstein" in row]
    if not scored:
        return ["The run logged no scores."]
    last = scored[-1]
    exported = next((row for row in scored if row["step"] == exported_step), last)
    lines = []
    if exported.get("diversity", 1) < COLLAPSE_THRESHOLD:
        lines.append("The samples have collapsed. Try a lower --learning_rate or a higher --r1.")
    if memorisation and not memorisation.passes:
        lines.append(
            "Many samples are near training images, as copies or blurred ones are. See the pairs."
        )
    if exported_step < last["step"]:
        lines.append(
            f"Later checkpoints are worse or copy, so the export is from step {exported_step:,}."
        )
    elif not (earlier := [row for row in scored if row["step"] <= 0.6 * last["step"]]):
        lines.append("The run was too short to show a trend.")
    elif last["sliced_wasserstein"] < 0.95 * earlier[-1]["sliced_wasserstein"]:
        lines.append("The score was still improving, so a larger budget should help.")
    else:
        lines.append(
            "The held-out score has levelled off. It misses fine detail, "
            "which a larger budget usually goes on improving."
        )
    if (accuracy := last.get("held_out_accuracy")) is not None:
        meaning = "can barely tell" if accuracy < 0.6 else "can still tell"
        lines.append(f"The critic {meaning} samples from held-out data ({accuracy:.0%} right).")
    if last.get("held_out_overfit", 0) > 0.75:
        lines.append("The critic has overfitted its training examples; more data would help.")
    return lines


def write_report(
    run: RunDirectory,
    settings: Settings,
    exported_step: int,
    memorisation: Memorisation | None,
    assessment: Assessment,
) -> None:
    rows = run.read_metrics()
    title = html.escape(f"{get_short_name(settings.variant)} in {run.root.resolve().name}")
    lines = [*assessment.describe(), *summarize_run(rows, exported_step, memorisation)]
    sentences = [f"<p>{html.escape(line)}</p>" for line in lines]
    command = f"<p><code>{html.escape(assessment.next_command)}</code></p>"
    sentences.insert(len(assessment.describe()), command)
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<link rel="icon" href="data:,"><title>{title}</title><style>{_STYLE}</style>',
        f'<h1>{title}</h1><div id="verdict">{"".join(sentences)}</div>',
        f'<h2>Samples over time</h2><div class="previews">{_render_previews(run)}</div>',
    ]
    if memorisation:
        png = previews.encode_png(memorisation.render_pairs())
        pairs = _render_figure(png, "The closest pairs: a sample, then its training image")
        parts.append(f"<h2>Memorisation</h2><p>{html.escape(memorisation.describe())}</p>{pairs}")
    parts += [
        f'<h2>Curves</h2><div class="previews" id="curves">{"".join(_plot_curves(rows))}</div>',
        "<h2>Last metrics</h2>",
        _render_table({name: f"{value:,.6g}" for name, value in (rows or [{}])[-1].items()}),
    ]
    entries = {name: format_value(x) for name, x in settings.to_values().items() if x is not None}
    parts.append(f"<h2>Settings</h2>{_render_table(entries)}</html>")
    files.write_atomic(run.report, "\n".join(parts).encode(errors="xmlcharrefreplace"))


def _render_image(png: bytes, caption: str) -> str:
    source = base64.b64encode(png).decode()
    return f'<img alt="{html.escape(caption)}" src="data:image/png;base64,{source}">'


def _render_figure(png: bytes, caption: str) -> str:
    image = _render_image(png, caption)
    return f"<figure>{image}<figcaption>{html.escape(caption)}</figcaption></figure>"


def _render_table(values: dict[str, str]) -> str:
    cells = (f"<tr><td>{html.escape(k)}<td>{html.escape(v)}" for k, v in values.items())
    return f"<table>{''.join(cells)}</table>"


def _render_previews(run: RunDirectory) -> str:
    paths = sorted(run.previews.glob("step_" + "[0-9]" * 9 + ".png"))
    indices = np.linspace(0, len(paths) - 1, min(len(paths), _MAX_PREVIEWS - 1)).round()
    entries = {f"step {int(paths[i].stem[5:]):,}": paths[i] for i in map(int, indices)}
    entries["real"] = run.real_preview
    return "".join(
        _render_figure(p.read_bytes(), name) for name, p in entries.items() if p.exists()
    )


def _plot_curves(rows: list[dict[str, Any]]) -> Iterator[str]:
    """Yield an image for each panel, whose text has its nominal size at a phone's width."""
    logged = {name for row in rows for name in row}
    for title, (target, *names) in _PANELS.items():
        if logged.isdisjoint(names):
            continue
        figure = Figure((3.6, 2.6))
        axes = figure.add_axes((0.18, 0.18, 0.77, 0.71), xlabel="step")
        axes.set_title(title, fontsize=10)
        axes.locator_params(nbins=4)
        for name in filter(logged.__contains__, names):
            points = np.array([(row["step"], row[name]) for row in rows if name in row])
            style = ".-" if len(points) < 40 else "-"
            axes.plot(*points[:: len(points) // _MAX_CURVE_POINTS + 1].T, style, label=name)
        if target is not None:
            axes.axhline(float(target), color="grey", linestyle=":")
        axes.legend(fontsize=9)
        yield _render_image(previews.encode_figure(figure, dpi=150), title)
