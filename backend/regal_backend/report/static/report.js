// Live search and progress. The server renders both, and the page works without this.
const TYPING_PAUSE_MS = 200;
const PROGRESS_MS = 2000;

async function load(address, target) {
  const reply = await fetch(address);
  if (reply.redirected) location.reload();
  else if (reply.ok) target.innerHTML = await reply.text();
}

const query = document.getElementById("query");
if (query) {
  const rule = document.getElementById("new-rule").elements;
  let timer, searching = Promise.resolve(), shown = query.value;
  const search = async () => {
    if (shown === query.value) return;
    shown = query.value;
    await load(`${query.dataset.source}?q=${encodeURIComponent(shown)}`, document.getElementById("matches"));
  };
  query.addEventListener("input", () => {
    rule.q.value = query.value;
    clearTimeout(timer);
    // One at a time, so that a slow reply cannot replace a newer one.
    timer = setTimeout(() => (searching = searching.then(search).catch(() => {})), TYPING_PAUSE_MS);
  });
  document.addEventListener("keydown", (event) => {
    if (event.key === "/" && !event.target.matches("input, select")) {
      event.preventDefault();
      query.focus();
    }
  });
}

const progress = document.getElementById("progress");
if (progress) {
  const assessed = () => progress.firstElementChild.dataset.assessed;
  const first = assessed();
  const poll = async () => {
    if (!document.hidden) await load(progress.dataset.source, progress).catch(() => {});
    document.getElementById("newer").hidden = assessed() === first;
    setTimeout(poll, PROGRESS_MS);
  };
  setTimeout(poll, PROGRESS_MS);
}
