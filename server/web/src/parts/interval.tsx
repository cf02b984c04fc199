interface Props {
  /** Each position is from 0 to 1. */
  low: number;
  estimate: number;
  high: number;
  /** Where the bar starts. */
  origin?: number;
  /** The true value. */
  exact?: number;
  tone?: string;
  label: string;
}

const at = (position: number) => `${(Math.min(Math.max(position, 0), 1) * 100).toFixed(2)}%`;

/** A bar to the estimate, with whiskers over its interval. */
export function IntervalBar({ low, estimate, high, origin = 0, exact, tone, label }: Props) {
  const [start, end] = [Math.min(origin, estimate), Math.max(origin, estimate)];
  return (
    <svg class={`interval ${tone ?? ""}`} role="img" aria-label={label}>
      <title>{label}</title>
      <rect x={at(start)} width={at(end - start)} y="2" height="14" rx="2" />
      {origin > 0 && <line class="origin" x1={at(origin)} x2={at(origin)} y1="-6" y2="24" />}
      {low < high && (
        <>
          <line x1={at(low)} x2={at(high)} y1="9" y2="9" />
          <line x1={at(low)} x2={at(low)} y1="5" y2="13" />
          <line x1={at(high)} x2={at(high)} y1="5" y2="13" />
        </>
      )}
      {exact !== undefined && <circle cx={at(exact)} cy="9" r="2.5" />}
    </svg>
  );
}
