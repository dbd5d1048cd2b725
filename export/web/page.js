// DOM utilities that the sampling and translation views share.

export const getElement = (id) => document.getElementById(id);
export const setStatus = (text) => (getElement("status").textContent = text);

export function saveCanvas(canvas, fileName) {
  Object.assign(document.createElement("a"), { href: canvas.toDataURL(), download: fileName }).click();
}

// Tasks run one at a time, and a task that is already pending is not queued again.
let queue = Promise.resolve();
const pendingTasks = new Set();

export function enqueueTask(task) {
  if (pendingTasks.has(task)) return;
  pendingTasks.add(task);
  queue = queue
    .then(() => pendingTasks.delete(task))
    .then(task)
    .catch((error) => setStatus(`Could not generate: ${error.message}. Reload the page.`));
}
