// Runs once for each panel that the server renders. Gradio supplies `element` and `trigger`.
// A button or form with data-action sends its data attributes, and a form its fields too.

element.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (button?.dataset.action) trigger("select", { ...button.dataset });
  if (button?.hasAttribute("data-close")) close(button.closest("details"));
});

element.addEventListener("submit", (event) => {
  event.preventDefault();
  const form = event.target;
  const fields = [...form.querySelectorAll("input")];
  if (fields.every((field) => field.value === field.defaultValue)) {
    return close(form.closest("details"));
  }
  trigger("select", { ...form.dataset, ...Object.fromEntries(new FormData(form)) });
});

element.addEventListener("keydown", (event) => {
  if (event.key === "Escape") close(event.target.closest("details"));
});

element.addEventListener(
  "toggle",
  (event) => {
    if (!event.target.open) return;
    event.target.querySelector("form")?.reset();
    event.target.querySelector("input, [data-close]")?.focus();
    event.target.querySelector("input")?.select();
  },
  true,
);

function close(details) {
  details?.removeAttribute("open");
  details?.querySelector("summary").focus();
}
