// Ratings of masks: those of the folder's ratings.csv, which the page was written with, and those given since.
// `susan/cases/ratings.py` reads the table that is saved here.

class RatingStore {
  constructor() {
    // All pages that are opened from files may share one storage, so each batch has keys of its own.
    this.prefix = `susan:${location.pathname}:`;
    this.unstored = new Map();
  }

  /** Return the latest rating of a case's present mask as {rating, time, isSaved}, or null if it has none. */
  latest(card) {
    const { rating, ratedAt } = card.dataset;
    const fromTable = ratedAt ? { rating, time: Number(ratedAt), isSaved: true } : null;
    const fromBrowser = this.read(card);
    return fromBrowser && fromBrowser.time > (fromTable?.time ?? 0) ? fromBrowser : fromTable;
  }

  of(card) {
    return this.latest(card)?.rating ?? "none";
  }

  set(card, rating) {
    // The table may come from a computer whose clock is ahead of this one's.
    const time = Math.max(Date.now(), (this.latest(card)?.time ?? 0) + 1);
    this.write(card, { rating, time, isSaved: false });
  }

  /** Download every rating as ratings.csv. One that was taken back is listed too, to overrule earlier tables. */
  save(cards) {
    const lines = ["case,rating,digest,time"];
    for (const card of cards) {
      const entry = this.latest(card);
      if (!entry) continue;
      const name = `"${card.dataset.cell.replaceAll('"', '""')}"`;
      const digest = card.dataset.digest && `sha256:${card.dataset.digest}`;
      lines.push([name, entry.rating, digest, new Date(entry.time).toISOString()].join(","));
      if (!entry.isSaved) this.write(card, { ...entry, isSaved: true });
    }
    const byteOrderMark = "\ufeff"; // without it, Excel does not read UTF-8
    const link = document.createElement("a");
    link.href = URL.createObjectURL(new Blob([byteOrderMark, lines.join("\r\n"), "\r\n"], { type: "text/csv" }));
    link.download = "ratings.csv";
    link.click();
  }

  /** Say whether closing the page would lose ratings, because the browser refused to store them. */
  get wouldLoseRatings() {
    return [...this.unstored.values()].some((entry) => !entry.isSaved);
  }

  key(card) {
    return `${this.prefix}${card.dataset.digest}:${card.dataset.case}`;
  }

  read(card) {
    try {
      return this.unstored.get(card) ?? JSON.parse(localStorage.getItem(this.key(card)));
    } catch {
      return null;
    }
  }

  write(card, entry) {
    try {
      localStorage.setItem(this.key(card), JSON.stringify(entry));
      this.unstored.delete(card);
    } catch {
      this.unstored.set(card, entry);
    }
  }
}
