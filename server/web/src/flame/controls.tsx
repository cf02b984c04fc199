// The dashboard's ways of looking at a flame graph, all of which live in the address.
import { Link, Toggle } from "../parts/link";
import { refocus } from "../state/focus";
import { go, isOn, param } from "../state/url";
import type { Viewing } from "./flame-graph";

export function viewing(): Viewing {
  return {
    zoom: param("zoom"),
    onZoom: (zoom) => go({ zoom }),
    search: param("search"),
    fold: isOn("fold"),
    offer: (frame) => (
      <>
        {" · "}
        <Link to={refocus({ frame })}>Only stacks through it, with its callers and callees</Link>
      </>
    ),
  };
}

/** What the controls ask of the server. */
export const flameParams = () => ({ invert: isOn("invert") ? "true" : undefined });

export function FlameControls() {
  return (
    <>
      <Toggle name="fold" title="Draw each run of library and platform frames as one">
        Fold libraries
      </Toggle>
      <Toggle name="invert" title="Put the innermost frames on top, with their callers below">
        Invert
      </Toggle>
      <input
        type="search"
        aria-label="Search frames"
        placeholder="Search frames  /"
        // Not trimmed, or a space could not be typed.
        value={new URLSearchParams(location.search).get("search") ?? ""}
        onInput={({ currentTarget }) => go({ search: currentTarget.value }, "replaceState")}
      />
    </>
  );
}
