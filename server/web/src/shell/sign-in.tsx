import { useLayoutEffect, useRef } from "preact/hooks";
import { Failure } from "../parts/panel";
import { readToken, setReadToken, TOKEN_PATTERN } from "../state/token";

export function SignIn({ cause }: { cause: string }) {
  const input = useRef<HTMLInputElement>(null);
  useLayoutEffect(() => input.current?.focus(), []);
  const submit = (event: Event) => {
    event.preventDefault();
    setReadToken(input.current?.value.trim() ?? null);
  };
  return (
    <div class="page">
      <main>
        <form class="panel welcome" onSubmit={submit}>
          <h2>This server needs a token</h2>
          <p class="muted">It stays in this browser until you sign out.</p>
          {readToken() && <Failure title="That token was refused:" message={cause} />}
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
