// The waveform players, and the shortcut for Speak. The listeners sit on the document, so they
// serve players that the server renders later.
(() => {
  const clock = (seconds) =>
    `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;

  function draw(audio) {
    const player = audio.closest(".player");
    if (!player) return;
    const seek = player.querySelector("input");
    const button = player.querySelector("button");
    seek.value = audio.currentTime;
    seek.setAttribute("aria-valuetext", clock(audio.currentTime));
    player.style.setProperty("--played", `${(100 * audio.currentTime) / seek.max}%`);
    player.classList.toggle("playing", !audio.paused);
    player.querySelector(".elapsed").textContent = clock(audio.currentTime);
    button.setAttribute("aria-label", `${audio.paused ? "Play" : "Pause"} ${player.ariaLabel}`);
  }

  // Media events don't bubble, so they are caught on their way down.
  for (const name of ["play", "pause", "timeupdate", "emptied"]) {
    document.addEventListener(name, (event) => draw(event.target), true);
  }
  document.addEventListener(
    "play",
    (event) => {
      for (const audio of document.querySelectorAll("audio")) {
        if (audio !== event.target) audio.pause();
      }
    },
    true,
  );

  document.addEventListener("click", (event) => {
    const audio = event.target.closest(".player button")?.parentElement.querySelector("audio");
    if (audio?.paused) audio.play().catch(() => draw(audio));
    else audio?.pause();
  });

  document.addEventListener("input", (event) => {
    const audio = event.target.closest(".player")?.querySelector("audio");
    if (audio) audio.currentTime = event.target.value;
  });

  document.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && event.target.closest("#text")) {
      event.preventDefault();
      document.getElementById("speak").click();
    }
  });

  // A file dropped beside its target would replace the page, and with it what was typed.
  for (const name of ["dragover", "drop"]) {
    document.addEventListener(name, (event) => {
      if (event.dataTransfer.types.includes("Files")) event.preventDefault();
    });
  }
})();
