const PATHS = {
  gauge: "M3 13a6.5 6.5 0 1 1 10 0M8 9.5l3-3.5",
  overview: "M2 2h5v5H2zM9 2h5v5H9zM2 9h5v5H2zM9 9h5v5H9z",
  instances: "M2 2.5h12v4.5H2zM2 9h12v4.5H2zM4.5 4.75h.1M4.5 11.25h.1",
  timeline: "M1.5 8.5h3l2-5.5 3 10 2-4.5h3",
  allocations: "M2 3h12M2 6.3h8.5M2 9.7h5.5M2 13h3",
  diff: "M8 2v7M4.5 5.5h7M4.5 13h7",
  gc: "M2.5 4h11M6 4V2h4v2M4 4l.7 10h6.6L12 4",
  locks: "M3 7h10v7H3zM5.3 7V4.7a2.7 2.7 0 0 1 5.4 0V7",
  memory:
    "M4 4h8v8H4zM6.5 1.5V4M9.5 1.5V4M6.5 12v2.5M9.5 12v2.5M1.5 6.5H4M1.5 9.5H4M12 6.5h2.5M12 9.5h2.5",
  live: "M2 2v12h12M4.5 11l3-3 2 1.5L14 4",
  cpu: "M9 1.5 3.5 9H8l-1 5.5L12.5 7H8z",
  upload: "M8 10.5V2.5M5 5.5l3-3 3 3M2.5 10.5v3h11v-3",
  download: "M8 2.5v8M5 7.5l3 3 3-3M2.5 11.5v2h11v-2",
  refresh: "M13.5 8a5.5 5.5 0 1 1-1.8-4.1M12.5 1.5v3h-3",
  theme: "M13.5 9.5A5.8 5.8 0 0 1 6.5 2.5a5.8 5.8 0 1 0 7 7z",
  keys: "M1.5 4h13v8h-13zM4.5 6.7h.1M8 6.7h.1M11.5 6.7h.1M5.5 9.5h5",
  clock: "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2zM8 4.8V8l2.2 1.5",
  earlier: "M10 3.5 5.5 8l4.5 4.5",
  later: "M6 3.5 10.5 8 6 12.5",
  out: "M7 2a5 5 0 1 0 0 10A5 5 0 0 0 7 2zM10.7 10.7 14 14M5 7h4",
  warning: "M8 2l6.5 11.5h-13zM8 6.5v3M8 11.5h.01",
};

export type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }) {
  return (
    <svg class="icon" viewBox="0 0 16 16" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}

export function IconButton(props: { icon: IconName; label: string; onClick: () => void }) {
  return (
    <button type="button" aria-label={props.label} title={props.label} onClick={props.onClick}>
      <Icon name={props.icon} />
    </button>
  );
}
