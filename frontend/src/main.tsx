// Starting the page from the data inside it.

import { render } from "preact";
import { App } from "./App";
import { readDetails } from "./data/details";
import { follow } from "./data/server";
import { applyUpdate, isLive } from "./data/store";
import { applyTheme } from "./view/theme";

applyTheme();
applyUpdate(JSON.parse(document.getElementById("data")?.textContent ?? ""));
if (isLive.value) follow();
else addEventListener("DOMContentLoaded", readDetails);
render(<App />, document.getElementById("app") as HTMLElement);
