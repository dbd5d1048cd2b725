// Runs generator.tflite on the device, with LiteRT.js.

const EXPORT_COMMAND = "python -m tfgan_zoo.export --formats=web";

async function fetchFile(name, readBody) {
  try {
    const response = await fetch(name);
    if (response.ok) return await readBody(response);
  } catch {
    // A network error and a corrupt file have the same remedy as an HTTP error.
  }
  throw new Error(`${name} is missing or corrupt. Upload the whole directory that ${EXPORT_COMMAND} writes.`);
}

async function loadRuntime() {
  try {
    const runtime = await import("@litertjs/core");
    await runtime.loadLiteRt(import.meta.resolve("@litertjs/core/wasm/"));
    return runtime;
  } catch {
    throw new Error(`LiteRT.js did not load. Check the connection, or bundle it with ${EXPORT_COMMAND} --offline.`);
  }
}

export async function loadModel() {
  const metadata = await fetchFile("model.json", (response) => response.json());
  const { loadAndCompile, Tensor } = await loadRuntime();
  const model = await fetchFile("generator.tflite", async (response) =>
    loadAndCompile(new Uint8Array(await response.arrayBuffer()), { accelerator: "wasm" }),
  );

  // `inputs` maps each name to [typed array, shape].
  async function runModel(inputs) {
    const tensors = Object.fromEntries(Object.entries(inputs).map(([name, input]) => [name, new Tensor(...input)]));
    const { images } = await model.run("serving_default", tensors);
    const [, height, width, channels] = images.type.layout.dimensions;
    const values = await images.data();
    const image = new ImageData(width, height);
    image.data.forEach((_, index) => {
      const [pixel, channel] = [index >> 2, index & 3];
      const isOpaqueAlpha = channel === 3 && channels < 4;
      image.data[index] = isOpaqueAlpha ? 255 : 255 * values[pixel * channels + (channel % channels)];
    });
    for (const tensor of [images, ...Object.values(tensors)]) tensor.delete();
    return image;
  }

  return { metadata, runModel };
}
