import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { Icon } from "../parts/icon";
import { ImportDialog } from "./import-dialog";

/** Imports the files that are chosen, or dropped anywhere on the page. */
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
    return () => void (document.ondragover = document.ondragleave = document.ondrop = null);
  }, []);
  const choose = ({ currentTarget: input }: { currentTarget: HTMLInputElement }) => {
    queue(input.files);
    input.value = "";
  };
  return (
    <>
      <button onClick={() => picker.current?.click()}>
        <Icon name="upload" /> <span>Import a file</span>
      </button>
      {/* Any name goes: a rotated log ends in a number, and the server tells by the content. */}
      <input type="file" multiple hidden ref={picker} onChange={choose} />
      {dragging && <div class="drop">Drop a recording, a GC log or an archive to import it</div>}
      {files[0] && (
        <ImportDialog key={files[0]} file={files[0]} onClose={() => setFiles(files.slice(1))} />
      )}
    </>
  );
}
