// The list of cases: filtering, sorting, rating, and opening a case in the viewer. A "card" is a case's article.

const RATING_KEYS = { a: "accepted", r: "rejected", u: "none" };
const RATING_ORDER = ["rejected", "none", "accepted"];

class BatchPage {
  constructor() {
    this.cards = [...document.querySelectorAll(".case")]; // in the order that they need attention
    this.masks = this.cards.filter((card) => card.matches(".mask"));
    this.ratings = new RatingStore();
    this.viewer = new Viewer();
    this.dialog = byId("viewer");
    this.current = null;
    this.listen();
    this.showRatings(this.masks);
    this.arrange();
    this.followLink();
  }

  /** Return the cards that have a mask and pass the filter, in the order shown. */
  listed() {
    return [...document.querySelectorAll(".case.mask:not([hidden])")];
  }

  /** Apply the filter and the sorting. A card that is rated afterwards stays, so that a slip can be mended. */
  arrange() {
    const words = byId("search").value.toLowerCase().split(/\s+/);
    const wanted = byId("filter").value;
    for (const card of this.cards) {
      const text = `${card.querySelector(".heading").textContent} ${card.querySelector(".notes").textContent}`;
      const kinds = ["all", card.dataset.status, card.matches(".mask") && this.ratings.of(card)];
      card.hidden = !kinds.includes(wanted) || !words.every((word) => text.toLowerCase().includes(word));
    }
    byId("cases").append(...this.sorted(byId("sort").value));
    byId("no-match").hidden = this.cards.some((card) => !card.hidden);
    this.select(null);
    this.selectOnScreen();
  }

  sorted(by) {
    const sortKeys = {
      attention: () => "",
      name: (card) => card.dataset.case,
      subject: (card) => card.querySelector(".identity").textContent,
      rating: (card) => String(RATING_ORDER.indexOf(this.ratings.of(card))),
    };
    const keys = new Map(this.cards.map((card) => [card, sortKeys[by](card)]));
    const { compare } = new Intl.Collator(undefined, { numeric: true });
    return [...this.cards].sort((one, other) => compare(keys.get(one), keys.get(other)));
  }

  select(card) {
    this.current?.classList.remove("current");
    this.current = card;
    card?.classList.add("current");
  }

  /** Keep the marked card on the screen, so that a key never rates a case that cannot be seen. */
  selectOnScreen() {
    const top = byId("toolbar").getBoundingClientRect().bottom;
    const isOnScreen = (card) => {
      const box = card.getBoundingClientRect();
      const shown = Math.min(box.bottom, innerHeight) - Math.max(box.top, top);
      return shown > Math.min(box.height, innerHeight - top) / 2;
    };
    if (this.dialog.open || (this.current && isOnScreen(this.current))) return;
    this.select(this.listed().find(isOnScreen) ?? null);
  }

  /** Go so many cases on or back, in the viewer if that is open. */
  step(count) {
    const listed = this.listed();
    const next = listed[listed.indexOf(this.current) + count];
    if (!next) return;
    if (this.dialog.open) {
      this.open(next);
    } else {
      this.select(next);
      next.scrollIntoView();
    }
  }

  rate(card, rating) {
    this.ratings.set(card, rating);
    this.showRatings([card]);
  }

  rateAndMoveOn(rating) {
    if (!this.current) return;
    this.rate(this.current, rating);
    if (rating !== "none") this.step(1);
  }

  /** Bring the buttons of these cards, those of the viewer and the counts up to date. */
  showRatings(cards) {
    const pressButtons = (parent, card) => {
      for (const button of parent.querySelectorAll(".rate button")) {
        button.setAttribute("aria-pressed", button.value === this.ratings.of(card));
      }
    };
    for (const card of cards) pressButtons(card, card);
    if (this.current) pressButtons(this.dialog, this.current);
    const entries = this.masks.map((card) => this.ratings.latest(card)).filter(Boolean);
    const count = (rating) => entries.filter((entry) => entry.rating === rating).length;
    const unrated = this.masks.length - count("accepted") - count("rejected");
    const unsaved = entries.filter((entry) => !entry.isSaved).length;
    const progress = `${count("accepted")} accepted, ${count("rejected")} rejected, ${unrated} not rated`;
    byId("progress").textContent = progress;
    byId("viewer-progress").textContent = unrated ? progress : `${progress}. Close the viewer to save the ratings.`;
    byId("save").textContent = unsaved ? `Save ratings (${unsaved} new)` : "Save ratings";
    byId("save").classList.toggle("unsaved", unsaved > 0);
    byId("save").disabled = !entries.length;
  }

  followLink() {
    const name = new URLSearchParams(location.hash.slice(1)).get("case");
    const named = (card) => card.dataset.case === name;
    const mask = this.masks.find(named);
    if (mask) {
      this.open(mask);
    } else {
      this.dialog.close();
      this.cards.find(named)?.scrollIntoView();
    }
  }

  async open(card) {
    this.select(card);
    history.replaceState(null, "", card.querySelector(".identity").hash);
    this.describe(card);
    if (!this.dialog.open) this.dialog.showModal();
    this.viewer.show(null);
    this.showInsteadOfSlices("Loading…");
    const request = (this.request = Symbol());
    const { slices } = card.dataset;
    const scene = slices ? await loadScene(slices).catch(() => null) : null;
    if (request !== this.request) return; // the user has gone on to another case
    if (scene) {
      byId("fallback").hidden = true;
      this.viewer.show(scene);
    } else {
      const reason = slices
        ? "The slices cannot be read. They are in the folder .susan, which must stay beside this page."
        : "This mask has no slices, because it was edited or is from an earlier release.";
      this.showInsteadOfSlices(reason, card.querySelector("img"));
    }
  }

  showInsteadOfSlices(text, picture) {
    byId("fallback").replaceChildren(text, picture?.cloneNode() ?? "");
    byId("fallback").hidden = false;
  }

  /** Fill the panel beside the slices. */
  describe(card) {
    const copies = [".heading", ".notes"].map((part) => card.querySelector(part).cloneNode(true));
    byId("about").replaceChildren(...copies);
    const listed = this.listed();
    byId("place").textContent = card.hidden ? "" : `${listed.indexOf(card) + 1} of ${listed.length}`;
    const { map } = card.dataset;
    byId("map").hidden = !map;
    if (map) byId("map").href = byId("map").firstElementChild.src = map;
    this.showRatings([]);
  }

  afterClosing() {
    if (this.dialog.open) return;
    this.request = null;
    this.viewer.show(null);
    history.replaceState(null, "", location.pathname + location.search);
    this.current?.scrollIntoView();
  }

  /** Do what a key stands for, and say whether it stands for anything. */
  press(event) {
    if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("#search, select")) return false;
    if (this.dialog.open && this.viewer.press(event)) return true;
    const key = event.key.toLowerCase();
    if (key in RATING_KEYS) {
      if (!event.repeat) this.rateAndMoveOn(RATING_KEYS[key]);
    } else if (key === "arrowright" || key === "arrowleft") {
      this.step(key === "arrowright" ? 1 : -1);
    } else if (key === "enter" && this.current && !this.dialog.open && !event.target.matches("a, button, summary")) {
      this.open(this.current);
    } else {
      return false;
    }
    return true;
  }

  clickRating(button) {
    const card = button.closest(".case") ?? this.current;
    const rating = this.ratings.of(card) === button.value ? "none" : button.value;
    this.select(card);
    if (this.dialog.open) this.rateAndMoveOn(rating);
    else this.rate(card, rating);
  }

  save() {
    this.ratings.save(this.masks);
    this.showRatings([]);
    byId("saved").hidden = false;
  }

  listen() {
    byId("search").addEventListener("input", () => this.arrange());
    for (const menu of [byId("filter"), byId("sort")]) {
      menu.addEventListener("change", () => {
        this.arrange();
        menu.blur(); // or else the keys that rate would choose from the menu
      });
    }
    byId("save").addEventListener("click", () => this.save());
    byId("previous").addEventListener("click", () => this.step(-1));
    byId("next").addEventListener("click", () => this.step(1));
    byId("close").addEventListener("click", () => this.dialog.close());
    this.dialog.addEventListener("close", () => this.afterClosing());
    addEventListener("click", (event) => event.target.matches(".rate button") && this.clickRating(event.target));
    addEventListener("keydown", (event) => this.press(event) && event.preventDefault());
    addEventListener("scroll", () => this.selectOnScreen());
    addEventListener("hashchange", () => this.followLink());
    addEventListener("storage", () => this.showRatings(this.masks));
    addEventListener("beforeunload", (event) => this.ratings.wouldLoseRatings && event.preventDefault());
  }
}

new BatchPage();
