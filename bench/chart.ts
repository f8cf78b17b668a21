import type { LoopResult } from './loops.js';
import { type Outcome, whole } from './report.js';
import { OURS } from './workloads.js';

const [WIDTH, LABEL, BAR, ROW, HEADING] = [440, 165, 205, 20, 46];

/** A bar chart of calls a second, with a panel for each workload. */
export function drawChart(outcomes: Outcome<LoopResult>[]) {
  const height = HEADING + ROW * Math.max(...outcomes.map(({ results }) => results.length));
  const panels = outcomes.map(({ workload, results }, panel) => {
    const fastest = Math.max(...results.map(({ rate }) => rate));
    const bars = results
      .toSorted((a, b) => b.rate - a.rate)
      .map((result, row) => {
        const [y, length] = [HEADING + row * ROW, Math.max(1, Math.round((BAR * result.rate) / fastest))];
        const fill = result.name === OURS ? '#c2185b' : '#90a4ae';
        return (
          `<text x="${LABEL - 8}" y="${y}" text-anchor="end">${result.name}</text>` +
          `<rect x="${LABEL}" y="${y - 12}" width="${length}" height="15" fill="${fill}"/>` +
          `<text x="${LABEL + length + 6}" y="${y}">${whole(result.rate)}</text>`
        );
      });
    const origin = `${(panel % 2) * WIDTH},${Math.floor(panel / 2) * height}`;
    const heading = `<text x="12" y="22" font-weight="bold" font-size="13">${workload.title} (calls/s)</text>`;
    return `<g transform="translate(${origin})">${heading}\n${bars.join('\n')}</g>`;
  });
  const size = `width="${2 * WIDTH}" height="${Math.ceil(outcomes.length / 2) * height}"`;
  return (
    `<svg xmlns="http://www.w3.org/2000/svg" ${size} font-family="sans-serif" font-size="12" fill="#263238">\n` +
    `<rect ${size} fill="#fff"/>\n${panels.join('\n')}\n</svg>\n`
  );
}
