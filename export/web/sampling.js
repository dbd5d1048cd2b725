// A grid of samples, and controls that edit the selected one.

import { generateLabel, generateLatent, slerp, varyLatent } from "./latents.js";
import { enqueueTask, getElement, saveCanvas, setStatus } from "./page.js";

const SAMPLE_COUNT = 16;
const NOISE_START = 2 ** 40; // As in Python, so that both give the same variations.
const DIRECTION_RANGE = { type: "range", min: -3, max: 3, step: 0.1, value: 0 };

function drawImage(canvas, image) {
  Object.assign(canvas, { width: image.width, height: image.height });
  canvas.getContext("2d").putImageData(image, 0, 0);
}

export function showSamplingView({ metadata, runModel }) {
  const classes = metadata.class_names;
  let seed = 0n;
  let selectedIndex = 0;
  let origin = null; // The latent and label that the grid shows variations of.

  function generateImage({ latent, label }) {
    const labels = classes.length ? { labels: [Int32Array.of(label), [1]] } : {};
    return runModel({ latents: [latent, [1, latent.length]], ...labels });
  }

  function getInputs(index) {
    const noise = generateLatent(seed, origin ? NOISE_START + index : index, metadata.latent_size);
    const strength = index ? Number(getElement("strength").value) : 0;
    const defaultLabel = origin?.label ?? generateLabel(seed, index, classes.length || 1);
    return {
      latent: origin ? varyLatent(origin.latent, noise, strength) : noise,
      label: Number(getElement("class").value || defaultLabel),
    };
  }

  function getEditedInputs() {
    const fraction = Number(getElement("blend").value);
    const [first, second] = [getInputs(selectedIndex), getInputs(selectedIndex + 1)];
    const latent = slerp(first.latent, second.latent, fraction).map((value, entry) =>
      sliders.reduce((sum, slider, index) => sum + slider.value * metadata.directions[index][entry], value),
    );
    return { latent, label: (fraction < 0.5 ? first : second).label };
  }

  function selectSample(index) {
    selectedIndex = index;
    for (const slider of [getElement("blend"), ...sliders]) slider.value = 0;
  }

  async function renderSelected() {
    drawImage(getElement("selected"), await generateImage(getEditedInputs()));
    tiles.forEach((tile, index) => tile.setAttribute("aria-pressed", index === selectedIndex));
  }

  async function renderGrid() {
    const text = getElement("seed").value.trim();
    if (!/^\d+$/.test(text) || BigInt(text) >= 2n ** 64n) {
      return setStatus("A seed is a whole number from 0 to 2⁶⁴ − 1.");
    }
    seed = BigInt(text);
    const startTime = performance.now();
    const subject = origin ? `Variations at strength ${getElement("strength").value}, seed` : "Seed";
    for (const [index, tile] of tiles.entries()) drawImage(tile.firstChild, await generateImage(getInputs(index)));
    const millisecondsPerImage = (performance.now() - startTime) / SAMPLE_COUNT;
    await renderSelected();
    setStatus(`${subject} ${seed}, made on this device in ${millisecondsPerImage.toFixed(1)} ms an image.`);
  }

  const tiles = Array.from({ length: SAMPLE_COUNT }, (_, index) => {
    const tile = document.createElement("button");
    tile.setAttribute("aria-label", `Sample ${index}`);
    tile.append(document.createElement("canvas"));
    tile.onclick = () => {
      selectSample(index);
      enqueueTask(renderSelected);
    };
    return tile;
  });
  const sliders = metadata.directions.map((_, index) => {
    const slider = Object.assign(document.createElement("input"), DIRECTION_RANGE);
    getElement("directions").appendChild(document.createElement("label")).append(`Direction ${index + 1}`, slider);
    return slider;
  });
  getElement("grid").append(...tiles);
  classes.forEach((name, index) => getElement("class").add(new Option(name, index)));
  getElement("class-row").hidden = !classes.length;
  for (const id of ["seed", "class", "strength"]) getElement(id).oninput = () => enqueueTask(renderGrid);
  for (const slider of [getElement("blend"), ...sliders]) slider.oninput = () => enqueueTask(renderSelected);
  getElement("shuffle").onclick = () => {
    getElement("seed").value = Math.floor(Math.random() * 1e6);
    enqueueTask(renderGrid);
  };
  getElement("vary").onclick = () => {
    origin = origin ? null : getEditedInputs();
    getElement("vary").textContent = origin ? "All samples" : "Variations";
    getElement("strength").disabled = !origin;
    selectSample(0);
    enqueueTask(renderGrid);
  };
  getElement("save").onclick = () => saveCanvas(getElement("selected"), `seed${seed}_${selectedIndex}.png`);
  getElement("sampling").hidden = false;
  enqueueTask(renderGrid);
}
