import { useLayoutEffect, useRef } from "preact/hooks";
import { MOST_ROWS, useUnscoped } from "../api/query";
import type { Changes } from "../state/url";
import { go, param } from "../state/url";

interface TextProps {
  /** The parameter that it sets. */
  name: string;
  label: string;
  placeholder: string;
  class?: string;
  /** Turn the parameter into what is shown, and back. `read` throws to refuse what was typed. */
  write?: (value: string) => string;
  read?: (typed: string) => string;
}

/** Applies on Enter or on leaving. A refresh does not disturb what is being typed. */
export function TextField(props: TextProps) {
  const { name, label, placeholder, write = String, read = String } = props;
  const input = useRef<HTMLInputElement>(null);
  const value = param(name);
  const shown = value ? write(value) : "";
  useLayoutEffect(() => {
    if (input.current) input.current.value = shown;
  }, [shown]);
  const apply = ({ currentTarget: field }: { currentTarget: HTMLInputElement }) => {
    try {
      go({ [name]: field.value.trim() && read(field.value.trim()) });
    } catch (error) {
      field.setCustomValidity((error as Error).message);
      field.reportValidity();
    }
  };
  return (
    <label class={`field text ${props.class ?? ""}`}>
      <span>{label}</span>
      <input
        ref={input}
        placeholder={placeholder}
        spellcheck={false}
        onChange={apply}
        onInput={({ currentTarget }) => currentTarget.setCustomValidity("")}
      />
    </label>
  );
}

interface SelectProps {
  name: string;
  label: string;
  /** What the absent parameter means. */
  none: string;
  options: string[];
  /** An option in words. */
  describe?: (option: string) => string;
  /** Other parameters that a choice changes. */
  also?: Changes;
}

export function SelectField({ name, label, none, options, describe = String, also }: SelectProps) {
  const value = param(name) ?? "";
  const listed = value && !options.includes(value) ? [value, ...options] : options;
  return (
    <label class="field">
      <span>{label}</span>
      <select
        id={name}
        value={value}
        onChange={({ currentTarget }) => go({ ...also, [name]: currentTarget.value })}
      >
        <option value="">{none}</option>
        {listed.map((option) => (
          <option key={option} value={option}>
            {describe(option)}
          </option>
        ))}
      </select>
    </label>
  );
}

export function ServiceField(props: Omit<SelectProps, "label" | "options">) {
  const services = useUnscoped("services", { limit: MOST_ROWS }).data?.services ?? [];
  return <SelectField {...props} label="Service" options={services.map(({ name }) => name)} />;
}

/** Says which code is the reader's own, for origins, colours and findings. */
export function PackagesField() {
  return (
    <TextField name="app" label="Your packages" placeholder="com.acme,org.example" read={asList} />
  );
}

const asList = (typed: string): string =>
  typed
    .split(/[\s,]+/)
    .map((name) => name.replace(/\.\*?$/, ""))
    .filter(Boolean)
    .join();
