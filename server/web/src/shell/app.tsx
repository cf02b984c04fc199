import { useContext, useRef } from "preact/hooks";
import { MOST_ROWS, useUnscoped } from "../api/query";
import { Link } from "../parts/link";
import { Answered, Failure } from "../parts/panel";
import { Empty } from "../parts/text";
import { clockSkew } from "../state/clock";
import { resolve, storedRange, type Range } from "../state/range";
import { useRefresh } from "../state/refresh";
import { Refresh, selection, type Selection } from "../state/scope";
import { useTheme } from "../state/theme";
import { useRefusal } from "../state/token";
import { param, useAddress } from "../state/url";
import { ScopedView } from "./scoped-view";
import { useShortcuts } from "./shortcuts";
import { Sidebar } from "./sidebar";
import { SignIn } from "./sign-in";
import { Toolbar } from "./toolbar";
import { currentView } from "./views";
import { Welcome } from "./welcome";

export function App() {
  useTheme();
  const refresh = useRefresh(useAddress());
  const refusal = useRefusal();
  document.title = [currentView().title, param("service"), "heapgauge"].filter(Boolean).join(" · ");
  return (
    <Refresh.Provider value={refresh}>
      <Sidebar locked={Boolean(refusal)} />
      {refusal ? <SignIn refusal={refusal} /> : <Page />}
    </Refresh.Provider>
  );
}

/** Settles the range once, so that every panel asks about the same one. */
function Page() {
  const selected = selection();
  const { query, refresh } = useServices(selected);
  const { now } = refresh;
  const services = query.data?.services ?? [];
  const range = attempt(() =>
    resolve({ from: param("from"), to: param("to") }, storedRange(services), now),
  );
  const valid = range instanceof Error ? undefined : range;
  useShortcuts(valid);
  const content = () => {
    if (range instanceof Error) {
      return (
        <Failure title="The address has a bad range." message={range.message}>
          <Link class="button" to={{ from: undefined, to: undefined }}>
            Show the latest data
          </Link>
        </Failure>
      );
    }
    if (services.length === 0)
      return Object.values(selected).some(Boolean) ? <NoMatch /> : <Welcome />;
    return (
      <Refresh.Provider value={refresh}>
        <ScopedView range={range} services={services} />
      </Refresh.Provider>
    );
  };
  return (
    <div class="page">
      <Toolbar range={valid} />
      <main>
        <Answered query={query}>{content}</Answered>
      </main>
    </div>
  );
}

/**
 * The selection's services, and the last round that they were answered in. The range depends on
 * them, so panels that did not wait for them would ask everything twice.
 */
function useServices(selected: Selection) {
  const query = useUnscoped("services", { ...selected, limit: MOST_ROWS });
  const asked = useContext(Refresh);
  const answered = useRef(asked);
  if (!query.loading) answered.current = asked;
  const refresh = answered.current;
  // The answer about services has revealed the server's clock, so `now` can be corrected.
  return { query, refresh: { ...refresh, now: refresh.now + clockSkew() } };
}

function NoMatch() {
  return (
    <Empty>
      No instance matches this service, instance and labels.{" "}
      <Link to={{ service: undefined, instance: undefined, selector: undefined }}>
        Show all services
      </Link>
    </Empty>
  );
}

function attempt(find: () => Range): Range | Error {
  try {
    return find();
  } catch (error) {
    return error as Error;
  }
}
