// Translates the visitor's photo in overlapping tiles, and shows it before and after.

import { enqueueTask, getElement, saveCanvas, setStatus } from "./page.js";

const TILE_OUTPUT_SIDE = 256; // The static shape of generator.tflite.
const MAX_INPUT_SIDE = 512;
const LUMA_WEIGHTS = [0.299, 0.587, 0.114];

// Returns each tile's offset along an axis, and the start of the part of it that is used.
function listTiles(length, tileSide, { stride, margin }) {
  const lastOffset = Math.max(0, Math.ceil(length / stride) * stride - tileSide);
  const tiles = [{ offset: 0, start: 0 }];
  while (tiles.at(-1).offset < lastOffset) {
    const start = tiles.at(-1).offset + tileSide - margin;
    tiles.push({ offset: Math.min(start - margin, lastOffset), start });
  }
  return tiles;
}

// The last row and column repeat beyond the image.
function readTile({ data, width, height }, top, left, side, channels) {
  const values = new Float32Array(side * side * channels);
  for (let index = 0; index < side * side; index++) {
    const row = Math.min(top + Math.floor(index / side), height - 1);
    const start = 4 * (row * width + Math.min(left + (index % side), width - 1));
    for (let channel = 0; channel < channels; channel++) values[index * channels + channel] = data[start + channel] / 255;
    if (channels === 1) values[index] = LUMA_WEIGHTS.reduce((sum, weight, channel) => sum + weight * data[start + channel], 0) / 255;
  }
  return [values, [1, side, side, channels]];
}

export function showTranslationView({ metadata, runModel }) {
  const { scale } = metadata.translation;
  const channels = metadata.inputs[0].shape[2];
  const [before, after] = [getElement("before"), getElement("after")];

  async function translatePhoto() {
    const [file] = getElement("photo").files;
    if (!file) return;
    const bitmap = await createImageBitmap(file).catch(() => null);
    if (!bitmap) return setStatus(`This browser cannot read ${file.name}. Choose a JPEG, PNG or WebP image.`);
    setStatus("Translating…");
    const startTime = performance.now();
    const factor = Math.min(1, MAX_INPUT_SIDE / Math.max(bitmap.width, bitmap.height));
    const [width, height] = [bitmap.width, bitmap.height].map((side) => Math.max(1, Math.round(side * factor)));
    const context = Object.assign(before, { width, height }).getContext("2d");
    Object.assign(context, { fillStyle: "white", imageSmoothingQuality: "high" });
    if (channels < 4) context.fillRect(0, 0, width, height);
    context.drawImage(bitmap, 0, 0, width, height);
    const pixels = context.getImageData(0, 0, width, height);
    const output = Object.assign(after, { width: width * scale, height: height * scale }).getContext("2d");
    const side = TILE_OUTPUT_SIDE / scale;
    for (const row of listTiles(height, side, metadata.translation)) {
      for (const column of listTiles(width, side, metadata.translation)) {
        const image = await runModel({ inputs: readTile(pixels, row.offset, column.offset, side, channels) });
        const region = [column.start - column.offset, row.start - row.offset, side, side].map((value) => value * scale);
        output.putImageData(image, column.offset * scale, row.offset * scale, ...region);
      }
    }
    getElement("result").hidden = false;
    setStatus(`Translated ${width}×${height} pixels on this device in ${Math.round(performance.now() - startTime)} ms.`);
  }

  getElement("photo").onchange = () => enqueueTask(translatePhoto);
  getElement("divider").oninput = ({ target }) => getElement("comparison").style.setProperty("--divider", `${target.value}%`);
  getElement("save-translation").onclick = () => saveCanvas(after, "translated.png");
  getElement("translation").hidden = false;
  setStatus("Choose a photo. It stays on this device.");
}
