import { Icon } from "../parts/icon";
import { Link } from "../parts/link";
import { theme } from "../state/theme";
import { readToken, setReadToken } from "../state/token";
import { ShortcutHelp, toggleTheme } from "./shortcuts";
import { Upload } from "./upload";
import { currentView, keyOf, VIEWS } from "./views";

const EVERYTHING = {
  service: undefined,
  instance: undefined,
  selector: undefined,
  from: undefined,
  to: undefined,
};

export function Sidebar({ locked }: { locked: boolean }) {
  return (
    <aside class="sidebar">
      <Link class="brand" to={{ view: undefined, ...EVERYTHING }}>
        <Icon name="gauge" /> heapgauge
      </Link>
      <nav aria-label="Views">
        {VIEWS.map(({ name, title }, i) => (
          <Link key={name} to={{ view: name }} current={name === currentView().name}>
            <Icon name={name} /> {title} <kbd aria-hidden="true">{keyOf(i)}</kbd>
          </Link>
        ))}
      </nav>
      <div class="tools">
        {!locked && <Upload />}
        <button onClick={toggleTheme}>
          <Icon name="theme" /> <span>{theme() === "dark" ? "Light" : "Dark"} theme</span>
        </button>
        <ShortcutHelp />
        {readToken() && (
          <button onClick={() => setReadToken(null)}>
            <Icon name="locks" /> <span>Sign out</span>
          </button>
        )}
      </div>
    </aside>
  );
}
