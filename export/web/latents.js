// From a seed to latents and labels, as docs/formats.md states it.

const toUint64 = (value) => BigInt.asUintN(64, value);

function splitmix(seed, index) {
  let z = toUint64(seed + BigInt(index + 1) * 0x9e3779b97f4a7c15n);
  z = toUint64((z ^ (z >> 30n)) * 0xbf58476d1ce4e5b9n);
  z = toUint64((z ^ (z >> 27n)) * 0x94d049bb133111ebn);
  return z ^ (z >> 31n);
}

export function generateLatent(seed, sample, size) {
  const stream = splitmix(seed, sample);
  return Float32Array.from({ length: size }, (_, entry) => {
    const word = splitmix(stream, entry + 1);
    const radius = Math.sqrt(-2 * Math.log((Number(word >> 32n) + 0.5) / 2 ** 32));
    return radius * Math.cos((2 * Math.PI * Number(word & 0xffffffffn)) / 2 ** 32);
  });
}

export function generateLabel(seed, sample, classes) {
  return Number(splitmix(splitmix(seed, sample), 0) >> 32n) % classes;
}

export function slerp(from, to, fraction) {
  const dot = from.reduce((sum, value, entry) => sum + value * to[entry], 0);
  const cosine = dot / (Math.hypot(...from) * Math.hypot(...to));
  const angle = Math.acos(Math.max(-1, Math.min(1, cosine)));
  const getWeight = (part) => (Math.sin(angle) < 1e-6 ? part : Math.sin(part * angle) / Math.sin(angle));
  return from.map((value, entry) => getWeight(1 - fraction) * value + getWeight(fraction) * to[entry]);
}

export function varyLatent(latent, noise, strength) {
  return latent.map((value, entry) => Math.sqrt(1 - strength ** 2) * value + strength * noise[entry]);
}
