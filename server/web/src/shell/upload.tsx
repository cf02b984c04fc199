import { useContext, useLayoutEffect, useRef, useState } from "preact/hooks";
import { upload } from "../api/client";
import type { Imported } from "../api/types";
import { bytes, plural, whole } from "../format/units";
import { Icon } from "../parts/icon";
import { Failure } from "../parts/panel";
import { Refresh } from "../state/scope";
import { readToken, TOKEN_PATTERN } from "../state/token";
import { go } from "../state/url";

/** Imports recordings that are chosen, or dropped anywhere on the page. */
export function Upload() {
  const [files, setFiles] = useState<File[]>([]);
  const [dragging, setDragging] = useState(false);
  const picker = useRef<HTMLInputElement>(null);
  const queue = (more: FileList | null | undefined) => {
    const added = [...(more ?? [])];
    setFiles((files) => [...files, ...added]);
  };
  useLayoutEffect(() => {
    document.ondragover = (event) => {
      if (!event.dataTransfer?.types.includes("Files")) return;
      event.preventDefault();
      setDragging(true);
    };
    document.ondragleave = ({ relatedTarget }) => relatedTarget ?? setDragging(false);
    document.ondrop = (event) => {
      if (event.dataTransfer?.files.length) event.preventDefault();
      setDragging(false);
      queue(event.dataTransfer?.files);
    };
  }, []);
  const choose = ({ currentTarget: input }: { currentTarget: HTMLInputElement }) => {
    queue(input.files);
    input.value = "";
  };
  return (
    <>
      <button onClick={() => picker.current?.click()}>
        <Icon name="upload" /> <span>Import a recording</span>
      </button>
      <input type="file" accept=".jfr,.gz" multiple hidden ref={picker} onChange={choose} />
      {dragging && <div class="drop">Drop a .jfr file to import it</div>}
      {files[0] && (
        <Import key={files[0]} file={files[0]} onClose={() => setFiles(files.slice(1))} />
      )}
    </>
  );
}

function Import({ file, onClose }: { file: File; onClose: () => void }) {
  const { again } = useContext(Refresh);
  const dialog = useRef<HTMLDialogElement>(null);
  const [service, setService] = useState(file.name.replace(/(\.jfr)?(\.gz)?$/i, ""));
  const [token, setToken] = useState("");
  const [progress, setProgress] = useState<number>();
  const [outcome, setOutcome] = useState<Imported | Error>();
  useLayoutEffect(() => dialog.current?.showModal(), []);
  const done = outcome instanceof Error ? undefined : outcome;
  const submit = (event: Event) => {
    event.preventDefault();
    if (done) {
      const unfiltered = { instance: undefined, selector: undefined };
      go({
        view: "overview",
        service: done.service,
        from: done.from ?? undefined,
        to: done.to ?? undefined,
        ...unfiltered,
      });
      return onClose();
    }
    setOutcome(undefined);
    setProgress(0);
    void upload(file, service.trim(), token.trim(), setProgress)
      .then(setOutcome, setOutcome)
      .finally(() => {
        setProgress(undefined);
        again();
      });
  };
  return (
    <dialog class="sheet" ref={dialog} onClose={onClose} aria-label="Import a recording">
      <form onSubmit={submit}>
        <h2>Import a recording</h2>
        <p>
          {file.name} <span class="muted">{bytes(file.size)}</span>
        </p>
        <label>
          Store it under the service
          <input
            required
            value={service}
            disabled={!!done}
            onInput={(event) => setService(event.currentTarget.value)}
          />
        </label>
        {readToken() && !done && (
          <label>
            Ingest token
            <input
              type="password"
              required
              pattern={TOKEN_PATTERN}
              onInput={(event) => setToken(event.currentTarget.value)}
            />
          </label>
        )}
        {progress !== undefined && <progress aria-label="Sent" value={progress} />}
        {outcome instanceof Error && (
          <Failure title="The import stopped." message={outcome.message} />
        )}
        {done && (
          <p role="status">
            Read {plural(done.chunks, "chunk")}.{" "}
            {done.stored_batches === 0 &&
              done.duplicate_batches > 0 &&
              "It was already stored, and counts once."}
            <Listed heading="Found" items={commonest(done.found)} />
            <Listed heading="Not recorded" items={done.not_recorded} />
            <Listed heading="Left unused" items={commonest(done.unused)} />
          </p>
        )}
        <footer>
          <button type="button" onClick={onClose}>
            Close
          </button>
          <button class="primary" disabled={progress !== undefined}>
            {done ? "Open" : "Import"}
          </button>
        </footer>
      </form>
    </dialog>
  );
}

const MOST_LISTED = 6;

function Listed({ heading, items }: { heading: string; items: string[] }) {
  const more = items.length - MOST_LISTED;
  return items.length === 0 ? null : (
    <>
      <br />
      {heading}: {items.slice(0, MOST_LISTED).join(", ")}
      {more > 0 && `, and ${more} more`}.
    </>
  );
}

function commonest(counts: Record<string, number>): string[] {
  const entries = Object.entries(counts).sort(([, one], [, other]) => other - one);
  return entries.map(([name, count]) => `${whole(count)} ${name}`);
}
