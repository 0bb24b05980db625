// What each request is signed with. It lasts as long as the tab, so a shared computer keeps nothing.
const TOKEN = "stageflow.token";
const TENANT = "stageflow.tenant";

/** A token that belongs to the host's page. It is never stored. */
export const lent: { token?: string; renew?: () => Promise<unknown> } = {};

export const currentToken = () => (lent.renew ? lent.token : sessionStorage.getItem(TOKEN)) ?? null;

/** The tenant whose pages an operator is looking at. */
export const visitedTenant = () => (lent.renew ? null : sessionStorage.getItem(TENANT));

/** The tenant whose work is on screen. Requests name it, so a cookie that has changed hands fails. */
export const onScreen: { tenant: string | null } = { tenant: null };

function keep(key: string, value: string | null) {
  if (value === null) sessionStorage.removeItem(key);
  else sessionStorage.setItem(key, value);
}

export const setVisitedTenant = (tenant: string | null) => keep(TENANT, tenant);

export function setToken(token: string | null) {
  keep(TOKEN, token);
  setVisitedTenant(null);
}

/** A header holds bytes, and the server reads them as UTF-8. */
export const tenantHeader = (tenant: string) => ({
  "Stageflow-Tenant": String.fromCharCode(...new TextEncoder().encode(tenant)),
});
