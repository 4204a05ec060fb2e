// Starts a download whenever the server sets this component's value.
watch("value", () => {
  if (!props.value?.url) return;
  const link = document.createElement("a");
  link.href = props.value.url;
  link.download = props.value.name;
  link.click();
});
