// Calling the REST API.

const KEY = "skillbox-token";

export class Failure extends Error {
  /** @param {{code: string, message: string, hint: string, consent?: string}} error */
  constructor({ code, message, hint, consent }) {
    super(message);
    this.code = code;
    this.hint = hint;
    this.consent = consent;
  }
}

export const session = {
  token: () => localStorage.getItem(KEY),
  /** Gets a new token from the user.
   * @type {() => Promise<void>} */
  renew: async () => {},
  /** @param {string} code An admin's token, or the code in a link. */
  async begin(code) {
    localStorage.setItem(KEY, (await send("POST", "/session", undefined, code)).token);
  },
  async end() {
    await send("DELETE", "/session", undefined, session.token()).catch((error) => {
      if (error.code !== "unauthenticated") throw error;
    });
    localStorage.removeItem(KEY);
  },
};

/** As `JSON.parse`, but a whole number that JavaScript would round keeps its digits.
 * @param {string} text */
export const parseJson = (text) =>
  JSON.parse(text, (_, value, context) => {
    if (!Number.isInteger(value) || Number.isSafeInteger(value)) return value;
    if (!context) throw new Error(`This browser would round the number ${value}`);
    return JSON.rawJSON(context.source);
  });

/** Puts each value in as one part of a path.
 * @param {TemplateStringsArray} parts
 * @param {...string} values */
export const path = (parts, ...values) => String.raw({ raw: parts }, ...values.map(encodeURIComponent));

/** Leaves out what is empty.
 * @param {Record<string, any>} fields */
export function query(fields) {
  const text = new URLSearchParams(Object.entries(fields).filter(([, value]) => value)).toString();
  return text && `?${text}`;
}

/** @param {string} method
 * @param {string} route
 * @param {Record<string, any> | undefined} fields
 * @param {string | null} token
 * @returns {Promise<any>} */
async function send(method, route, fields, token) {
  const hasBody = method !== "GET" && method !== "DELETE";
  const response = await fetch(`api/v1${route}${hasBody ? "" : query(fields ?? {})}`, {
    method,
    headers: { authorization: `Bearer ${encodeURIComponent(token ?? "")}`, "content-type": "application/json" },
    body: hasBody ? JSON.stringify(fields ?? {}) : undefined,
  }).catch(() => undefined);
  const answer = await response?.text().then(parseJson).catch((error) => {
    if (response.ok) throw error;
  });
  if (response?.ok && answer !== undefined) return answer;
  const message = response ? `The server answered ${response.status}` : "The server cannot be reached";
  throw new Failure(answer?.error ?? { code: "unreachable", message, hint: "Check that `skillbox serve` is running." });
}

/** If the sign-in has lapsed, it waits for a new one, so that what was typed is not lost.
 * @param {string} method
 * @param {string} route
 * @param {Record<string, any>} [fields]
 * @returns {Promise<any>} */
export async function api(method, route, fields) {
  for (;;) {
    const token = session.token();
    try {
      if (token) return await send(method, route, fields, token);
    } catch (error) {
      if (!(error instanceof Failure) || error.code !== "unauthenticated") throw error;
    }
    if (token === session.token()) await session.renew();
  }
}
