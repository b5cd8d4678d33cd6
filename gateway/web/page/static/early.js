// Runs before the first paint, so that a chosen theme never flashes the other.
if (localStorage.theme) document.documentElement.dataset.theme = localStorage.theme;

// Sign-in hands over the action key in the fragment, which no server sees. See gateway/post/sessions.py.
if (location.hash.startsWith("#key=")) {
  localStorage.actionKey = location.hash.slice(5);
  history.replaceState(null, "", location.pathname + location.search);
}
