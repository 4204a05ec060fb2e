// Takes files from a picker, a drop or the microphone, and uploads them unchanged.
// Gradio supplies `element`, `trigger`, `upload` and `watch`.

const zone = element.querySelector(".intake");
const picker = zone.querySelector("input");
const record = zone.querySelector(".record");
const limits = zone.dataset;
let recorder = null;

function say(text, failed = false) {
  const message = zone.querySelector(".message");
  message.textContent = text;
  message.classList.toggle("failed", failed);
}

async function send(files) {
  const large = files.find((file) => file.size > Number(limits.bytes));
  if (large) return say(`“${large.name}” is over the limit of ${limits.size}.`, true);
  if (files.length > Number(limits.files)) {
    return say(`That is too many files. The limit is ${limits.files}.`, true);
  }
  if (!files.length) return;
  zone.classList.add("busy");
  const paths = [];
  for (const file of files) {
    say(`Uploading “${file.name}”…`);
    try {
      paths.push((await upload(file)).path);
    } catch {
      zone.classList.remove("busy");
      return say(
        `“${file.name}” couldn't be uploaded. Check that it is a file, not a folder, ` +
          "and that the studio is still running.",
        true,
      );
    }
  }
  say("");
  trigger("upload", { action: "upload", uploads: paths });
}

// The server sets the value anew when it has dealt with an upload.
watch("value", () => zone.classList.remove("busy"));

zone.querySelector(".choose").addEventListener("click", () => picker.click());
picker.addEventListener("change", () => {
  const files = [...picker.files];
  picker.value = ""; // Choosing the same file again must count as a change.
  send(files);
});
zone.addEventListener("dragover", () => zone.classList.add("over"));
zone.addEventListener("dragleave", () => zone.classList.remove("over"));
zone.addEventListener("drop", (event) => {
  zone.classList.remove("over");
  send([...event.dataTransfer.files]);
});

record?.addEventListener("click", async () => {
  if (recorder) return recorder.stop();
  if (zone.classList.contains("asking")) return;
  if (!navigator.mediaDevices) {
    return say("Browsers record only on localhost or over HTTPS. Choose a file instead.", true);
  }
  zone.classList.add("asking");
  try {
    // Processing meant for calls changes the very timbre that is to be cloned.
    const audio = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };
    startRecording(await navigator.mediaDevices.getUserMedia({ audio }));
  } catch (error) {
    say(
      error.name === "NotAllowedError"
        ? "The microphone is blocked. Allow it in the browser's address bar, or choose a file."
        : "No microphone could be opened. Connect one, or choose a file.",
      true,
    );
  } finally {
    zone.classList.remove("asking");
  }
});

function startRecording(stream) {
  const label = record.querySelector("span");
  const context = new AudioContext();
  const analyser = context.createAnalyser();
  const samples = new Float32Array(analyser.fftSize);
  context.createMediaStreamSource(stream).connect(analyser);

  const started = performance.now();
  const meter = setInterval(() => {
    const seconds = Math.floor((performance.now() - started) / 1000);
    analyser.getFloatTimeDomainData(samples);
    zone.style.setProperty("--level", Math.sqrt(Math.max(...samples.map(Math.abs))));
    label.textContent = `Finish recording (${seconds} s)`;
    if (seconds >= Number(limits.seconds)) recorder.stop();
  }, 100);

  const chunks = [];
  recorder = new MediaRecorder(stream, { audioBitsPerSecond: 192000 });
  recorder.ondataavailable = (event) => chunks.push(event.data);
  recorder.onstop = () => {
    clearInterval(meter);
    for (const track of stream.getTracks()) track.stop();
    context.close();
    recorder = null;
    zone.classList.remove("recording");
    label.textContent = "Record";
    const container = chunks[0]?.type.match(/\/(\w+)/)?.[1] ?? "webm";
    send([new File(chunks, `Microphone.${container}`)]);
  };
  recorder.start();
  zone.classList.add("recording");
  say("Recording. Talk naturally for ten seconds or more.");
}
