#pragma once

#include <string_view>

#include "core/basics.h"

namespace tarn::ab::html {

// These agree with the style sheet: its classes c0 and so on, d0 and so on, and the height of `.rows li`.
inline constexpr Index kColours = 12;
inline constexpr Index kDashes = 5;
inline constexpr Index kRowHeight = 34;

inline constexpr std::string_view kStyleSheet = R"css(
:root { color-scheme: light dark; --page: #fff; --panel: #f5f6f8; --ink: #1b1f24; --soft: #565e69; --rule: #d9dde3;
  --live: #c4cad3; --good: #11703a; --bad: #b3261e }
.c0 { --c: #1764c0 } .c1 { --c: #bd4f00 } .c2 { --c: #0b7d5c } .c3 { --c: #a8329b } .c4 { --c: #826c00 }
.c5 { --c: #c62843 } .c6 { --c: #5f48d0 } .c7 { --c: #00788c } .c8 { --c: #4f7a12 } .c9 { --c: #8a5538 }
.c10 { --c: #4d5d78 } .c11 { --c: #7d1f4f }
@media screen and (prefers-color-scheme: dark) {
  :root { --page: #14171c; --panel: #1d2128; --ink: #e6e9ee; --soft: #a3acb9; --rule: #343a45; --live: #474f5d;
    --good: #5fd38d; --bad: #ff8f85 }
  .c0 { --c: #62a8ff } .c1 { --c: #ff9d4d } .c2 { --c: #3fd0a4 } .c3 { --c: #ea8be0 } .c4 { --c: #e0cb4a }
  .c5 { --c: #ff7d8f } .c6 { --c: #ab9bff } .c7 { --c: #52d3ea } .c8 { --c: #a2d65c } .c9 { --c: #d4a488 }
  .c10 { --c: #a9b8d1 } .c11 { --c: #f5bcd6 }
}
.d1 { --dashes: 9 2 } .d2 { --dashes: 2 2 } .d3 { --dashes: 10 2 2 2 } .d4 { --dashes: 5 3 }

* { box-sizing: border-box; print-color-adjust: exact }
body { max-width: 1000px; margin: 0 auto; padding: 24px 16px 48px; background: var(--page); color: var(--ink);
  font: 15px/1.5 system-ui, sans-serif; overflow-wrap: anywhere;
  text-size-adjust: none; -webkit-text-size-adjust: none }
h1 { margin: 0 0 12px; color: var(--soft); font-size: 15px }
h2 { margin: 36px 0 8px; padding-top: 14px; border-top: 1px solid var(--rule); font-size: 20px }
h3 { margin: 22px 0 4px; font-size: 16px }
p { margin: 6px 0 }
.note { color: var(--soft); font-size: 13px; font-weight: 400 }
.faster, .smaller { color: var(--good); font-weight: 600 }
.slower, .larger, .failure { color: var(--bad); font-weight: 600 }

.recommendation { padding: 12px 16px; border-left: 4px solid var(--c, var(--soft)); background: var(--panel) }
.conclusion { font-size: clamp(17px, 2.4vw, 20px); font-weight: 600; line-height: 1.35 }
.recommendation ul { margin: 8px 0 4px; padding-left: 18px; font-size: 14px }
dl { display: grid; grid-template-columns: max-content minmax(0, 1fr); gap: 3px 14px; margin: 16px 0; font-size: 13px }
dt { color: var(--soft) }
dd { margin: 0 }
code { font: 13px/1.5 ui-monospace, monospace; white-space: pre-wrap }

.badge { display: inline-block; flex: none; min-width: 18px; border-radius: 9px; background: var(--c);
  color: var(--page); font-size: 11px; font-weight: 700; line-height: 18px; text-align: center; white-space: nowrap }
.name { display: flex; align-items: center; gap: 6px; min-width: 0 }
dd .name { align-items: baseline; margin-bottom: 3px }
bdi { display: -webkit-box; overflow: hidden; -webkit-box-orient: vertical; -webkit-line-clamp: 2 }

/* A table that is too wide scrolls by itself, under its first column. A shadow shows that there is more. */
.table { overflow-x: auto;
  background: linear-gradient(to left, var(--page) 50%, transparent) right / 40px 100% no-repeat local,
    linear-gradient(to left, var(--live), transparent) right / 16px 100% no-repeat }
table { width: 100%; border-collapse: separate; border-spacing: 0; font-size: 13px; font-variant-numeric: tabular-nums }
th, td { padding: 5px 0 5px 14px; border-bottom: 1px solid var(--rule); text-align: right; white-space: nowrap }
tr:has(+ tr > th:empty) > * { border-color: transparent; padding-bottom: 0 }
th { font-weight: 400 }
thead th { color: var(--soft) }
th:first-child { position: sticky; left: 0; padding: 5px 6px 5px 0; background: var(--page); text-align: left }
th .name { width: max-content; max-width: min(36vw, 280px); white-space: normal }
.failure { text-align: left; white-space: normal; font-weight: 400 }

.columns { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(100%, 380px), 1fr)); gap: 0 32px }
.columns.small { grid-template-columns: repeat(auto-fill, minmax(min(100%, 280px), 1fr)); gap: 0 20px }
figure { min-width: 0; margin: 8px 0; break-inside: avoid }
figcaption { display: flex; align-items: center; gap: 6px; margin-bottom: 4px; font-size: 13px; font-weight: 600 }
figcaption .note { flex: none }
.rows { display: grid; grid-template-columns: 36% 64% }
.rows ul, .legend { margin: 0; padding: 0; list-style: none; font-size: 12px; line-height: 1.25 }
.rows li { display: flex; align-items: center; height: 34px; padding-right: 6px }
.legend { display: flex; flex-wrap: wrap; gap: 6px 18px; margin-top: 4px }
.legend li { display: flex; align-items: center; gap: 4px; max-width: 100% }
.swatch { flex: none; width: 30px; height: 12px }

.plot { padding-right: 12px }
.x-title { padding-bottom: 40px } .y-title { padding-top: 26px } .y-ticks { padding-left: 42px }
.plot > svg { display: block; width: 100% }
.plot svg { overflow: visible }
text { fill: var(--soft); font-size: 12px; text-anchor: middle }
.start { text-anchor: start } .end { text-anchor: end }
.frame { fill: var(--panel) }
line { stroke: var(--rule) }
path { fill: none; stroke: var(--c); vector-effect: non-scaling-stroke }
.line { stroke-width: 1.75; stroke-dasharray: var(--dashes, none); stroke-linejoin: round }
.solid { stroke-width: 1.25; stroke-dasharray: none }
.live { fill: var(--live); stroke: none }
.sample { stroke-width: 6; stroke-linecap: round; opacity: .8 }
.typical { stroke: var(--ink); stroke-width: 1.5 }
.reference { stroke: var(--soft) }
.interval { stroke-width: 3 }
.estimate { stroke-width: 10; stroke-linecap: round }
.pin circle { fill: var(--c); stroke: var(--panel) }
.pin text { fill: var(--page); font-size: 11px; font-weight: 700 }
.raster path { vector-effect: none; shape-rendering: crispEdges }
.level1 { opacity: .25 } .level2 { opacity: .5 } .level3 { opacity: .75 }
)css";

}  // namespace tarn::ab::html
