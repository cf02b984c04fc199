import { useContext, useLayoutEffect, useRef, useState } from "preact/hooks";
import { Problem } from "../api/client";
import type { Imported } from "../api/types";
import { explain, upload } from "../api/upload";
import { parseTime, zoneName } from "../format/time";
import { bytes, plural, whole } from "../format/units";
import { Failure } from "../parts/panel";
import { Refresh } from "../state/scope";
import { readToken, TOKEN_PATTERN } from "../state/token";
import { go, zone } from "../state/url";

/** What a format, a rotation or an archive adds to a name, as in `shop.log.2.gz`. */
const SUFFIXES = /(\.(jfr|(log|txt|xml)(\.\d+)?(\.current)?|zip|tar|tgz|gz|zst|lz4))+$/i;

export function ImportDialog({ file, onClose }: { file: File; onClose: () => void }) {
  const { again, now } = useContext(Refresh);
  const dialog = useRef<HTMLDialogElement>(null);
  const control = useRef<AbortController>();
  const [service, setService] = useState(file.name.replace(SUFFIXES, ""));
  const [started, setStarted] = useState("");
  const [token, setToken] = useState("");
  const [progress, setProgress] = useState<number>();
  const [outcome, setOutcome] = useState<Imported | Error>();
  useLayoutEffect(() => {
    dialog.current?.showModal();
    return () => control.current?.abort();
  }, []);
  const done = outcome instanceof Error ? undefined : outcome;
  const kept = outcome instanceof Problem ? (outcome.fields.chunks ?? 0) : 0;
  const [sending, stored] = [progress !== undefined, Boolean(done ?? kept)];
  const open = () => {
    const [from, to] = [done?.from ?? undefined, done?.to ?? undefined];
    const unfiltered = { instance: undefined, selector: undefined };
    go({ view: "overview", service: service.trim(), from, to, ...unfiltered });
    onClose();
  };
  const submit = (event: Event) => {
    event.preventDefault();
    if (stored) return open();
    setOutcome(undefined);
    setProgress(0);
    const { signal } = (control.current = new AbortController());
    const send = async () =>
      upload({
        file,
        service: service.trim(),
        started: started.trim() ? parseTime(started, now, zone()) : undefined,
        token: token.trim(),
        signal,
        onProgress: setProgress,
      });
    void send()
      .then(setOutcome, setOutcome)
      .finally(() => {
        setProgress(undefined);
        again();
      });
  };
  /** An upload is stopped first, so that the dialog can say what became of it. */
  const leave = (event: Event) => {
    if (!sending) return onClose();
    event.preventDefault();
    control.current?.abort();
  };
  return (
    <dialog
      class="sheet"
      ref={dialog}
      onCancel={(event) => sending && leave(event)}
      onClose={onClose}
      aria-label="Import a file"
    >
      <form onSubmit={submit}>
        <h2>Import a recording or a GC log</h2>
        <p>
          {file.name} <span class="muted">{bytes(file.size)}</span>
        </p>
        <label>
          Store it under the service
          <input
            required
            value={service}
            disabled={sending || stored}
            onInput={(event) => setService(event.currentTarget.value)}
          />
        </label>
        {!/\.jfr\b/i.test(file.name) && !stored && (
          <label>
            When the JVM started, if the log has no dates ({zoneName(now, zone())})
            <input
              placeholder="Optional, as in 2026-01-31 14:03"
              value={started}
              disabled={sending}
              onInput={(event) => setStarted(event.currentTarget.value)}
            />
          </label>
        )}
        {readToken() && !stored && (
          <label>
            Ingest token
            <input
              type="password"
              required
              disabled={sending}
              pattern={TOKEN_PATTERN}
              onInput={(event) => setToken(event.currentTarget.value)}
            />
          </label>
        )}
        {sending && <progress aria-label="Sent" value={progress} />}
        {outcome instanceof Error && (
          <Stopped error={outcome} kept={kept} cancelled={control.current?.signal.aborted} />
        )}
        {done && <Contents done={done} />}
        <footer>
          <button type="button" onClick={leave}>
            {sending ? "Cancel" : "Close"}
          </button>
          <button class="primary" disabled={sending}>
            {stored ? "Open" : "Import"}
          </button>
        </footer>
      </form>
    </dialog>
  );
}

function Stopped({ error, kept, cancelled }: { error: Error; kept: number; cancelled?: boolean }) {
  const { plain, detail } = explain(error);
  const remains = cancelled
    ? " What had arrived may be stored, and importing the file again counts it once."
    : kept
      ? ` The ${plural(kept, "whole chunk")} before that ${kept === 1 ? "is" : "are"} stored.`
      : "";
  return (
    <>
      <Failure title="The import stopped." message={plain + remains} />
      {detail && <small>The server said: {detail}</small>}
    </>
  );
}

function Contents({ done }: { done: Imported }) {
  return (
    <p role="status">
      Read {plural(done.chunks, "part")}.{" "}
      {done.stored_batches === 0 &&
        done.duplicate_batches > 0 &&
        "It was already stored, and counts once."}
      <Listed heading="Found" items={commonest(done.found)} />
      <Listed heading="Not recorded" items={done.not_recorded} />
      <Listed heading="Left unused" items={commonest(done.unused)} />
      {done.unreadable_lines > 0 && (
        <>
          <br />
          <b>{plural(done.unreadable_lines, "line")} looked like a pause and could not be read.</b>
        </>
      )}
      <Listed heading="Notes" items={done.notes.map((note) => note.replace(/\.$/, ""))} by=". " />
    </p>
  );
}

const MOST_LISTED = 6;

function Listed({ heading, items, by = ", " }: { heading: string; items: string[]; by?: string }) {
  const more = items.length - MOST_LISTED;
  return items.length === 0 ? null : (
    <>
      <br />
      {heading}: {items.slice(0, MOST_LISTED).join(by)}
      {more > 0 && `, and ${more} more`}.
    </>
  );
}

function commonest(counts: Record<string, number>): string[] {
  const entries = Object.entries(counts).sort(([, one], [, other]) => other - one);
  return entries.map(([name, count]) => `${whole(count)} ${name}`);
}
