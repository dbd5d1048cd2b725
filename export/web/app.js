import { loadModel } from "./model.js";
import { setStatus } from "./page.js";
import { showSamplingView } from "./sampling.js";
import { showTranslationView } from "./translation.js";

try {
  const model = await loadModel();
  (model.metadata.translation.scale ? showTranslationView : showSamplingView)(model);
} catch (error) {
  setStatus(`Could not start: ${error.message}`);
}
