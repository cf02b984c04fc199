import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { refusalOf } from "../api/client";
import { Failure } from "../parts/panel";
import { setReadToken, TOKEN_PATTERN, type Refusal } from "../state/token";

export function SignIn({ refusal }: { refusal: Refusal }) {
  const [tried, setTried] = useState<string | Error>();
  const failure = tried ?? refusal.cause;
  const input = useRef<HTMLInputElement>(null);
  useLayoutEffect(() => input.current?.focus(), []);
  const submit = (event: Event) => {
    event.preventDefault();
    const token = input.current?.value.trim() ?? "";
    refusalOf(token).then((cause) => (cause ? setTried(cause) : setReadToken(token)), setTried);
  };
  return (
    <div class="page">
      <main>
        <form class="panel welcome" onSubmit={submit}>
          <h2>This server needs a token</h2>
          <p class="muted">It stays in this browser until you sign out.</p>
          {failure instanceof Error ? (
            <Failure title="That token could not be checked." message={failure.message} />
          ) : (
            failure && <Failure title="That token was refused:" message={failure} />
          )}
          <label class="field text">
            <span>Read token</span>
            <input ref={input} type="password" required pattern={TOKEN_PATTERN} />
          </label>
          <p>
            <button class="primary">Sign in</button>
          </p>
        </form>
      </main>
    </div>
  );
}
