import { Suspense, useEffect } from "react";
import { useConnection } from "../api/client";
import { visitedTenant } from "../api/credential";
import { host } from "../embed/host";
import { reportPage } from "../embed/messages";
import { useWords } from "../i18n";
import { Boundary } from "../ui/Boundary";
import { Confirmation } from "../ui/Confirm";
import { go, linkTo, useAddress } from "./address";
import { NavBar } from "./NavBar";
import { usePageList } from "./pages";
import { closeDialog, usePanels } from "./panels";
import { useSession, visitTenant } from "./session";
import { Entrance, SignIn } from "./SignIn";
import { Toasts } from "./Toasts";

export function App() {
  const isIn = useSession((session) => session.caller !== null);
  const tokenWanted = useConnection((connection) => connection.tokenWanted);
  const changingToken = usePanels((panels) => panels.dialog === "token");
  return (
    <>
      {isIn ? <Pages /> : <Entrance />}
      {isIn && (tokenWanted || changingToken) && (
        <SignIn onClose={tokenWanted ? undefined : closeDialog} />
      )}
      <Toasts />
      <Confirmation />
    </>
  );
}

function Pages() {
  const t = useWords();
  const address = useAddress();
  const pages = usePageList();
  const shown = pages.find(({ name }) => name === address.page);
  const [home] = pages;
  useEffect(() => {
    if (!shown) return home && go(linkTo(home.name), "replaceState");
    const subject = shown.name === "runs" ? "" : address.item;
    document.title = `${subject || t.nav[shown.name]} · ${host.title}`;
    reportPage(location.hash.slice(1));
  }, [shown, home, address, t]);
  return (
    <div className="app">
      <NavBar />
      <AccountBanners />
      <Boundary key={shown?.name}>
        <Suspense>{shown && <shown.View />}</Suspense>
      </Boundary>
    </div>
  );
}

function AccountBanners() {
  const t = useWords().nav;
  const isSuspended = useSession(({ caller }) => caller?.status === "suspended");
  const visited = visitedTenant();
  return (
    <>
      {visited !== null && (
        <p className="banner">
          {t.visiting(visited)}
          <button
            type="button"
            className="link"
            onClick={() => visitTenant(null, linkTo("operator", visited))}
          >
            {t.endVisit}
          </button>
        </p>
      )}
      {isSuspended && (
        <p className="banner" data-severity="warning" role="status">
          {t.suspended}
        </p>
      )}
    </>
  );
}
