export const STYLE = `
:root { color-scheme: light dark; --page: #f5f5fa; --card: #fff; --ink: #22222c; --soft: #62627a; --line: #e2e2ee;
  --brand: #5b5fc7; --pale: #b4b7ee; --teal: #0e7f8c; --good: #20784a; --bad: #c4314b; }
@media (prefers-color-scheme: dark) { :root { --page: #17171f; --card: #22222d; --ink: #ececf4; --soft: #a4a4ba;
  --line: #383848; --brand: #9296f5; --pale: #53568f; --teal: #4fc3cf; --good: #5fc48c; --bad: #f4798d; } }
* { box-sizing: border-box; }
body { margin: 0; background: var(--page); color: var(--ink); font: 14px/1.5 "Segoe UI", system-ui, sans-serif; }
main { max-width: 1200px; margin: auto; padding: 24px; display: grid; grid-template-columns: minmax(0, 1fr); gap: 16px; }
h1, h2, h3, p, dl, dd, figure, ul { margin: 0; padding: 0; }
h1 { font-size: 22px; } h2 { font-size: 15px; }
h3, dt, th, label, .soft { color: var(--soft); font-size: 12px; font-weight: 400; }
a { color: var(--brand); text-decoration: none; } a:hover { text-decoration: underline; }
a[aria-current] { color: var(--ink); font-weight: 600; }
header, .bar, form, nav { display: flex; flex-wrap: wrap; gap: 8px 14px; align-items: center; }
header, .bar { justify-content: space-between; }
.card { background: var(--card); border: 1px solid var(--line); border-radius: 10px; padding: 16px 18px;
  display: grid; grid-template-columns: minmax(0, 1fr); gap: 10px; align-content: start; overflow-wrap: anywhere; }
.dialog { width: min(640px, 100%); margin: 10vh auto; padding: 28px; gap: 16px; }
.alert { border-left: 4px solid var(--bad); }
.tiles { display: grid; grid-template-columns: repeat(auto-fit, minmax(125px, 1fr)); gap: 16px; }
.tiles .card { gap: 0; } .figure { font-size: 24px; font-weight: 600; }
.pair { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(420px, 100%), 1fr)); gap: 16px; }
input, button { font: inherit; font-size: 14px; color: var(--ink); background: var(--card); padding: 6px 12px;
  border: 1px solid var(--line); border-radius: 6px; }
button { cursor: pointer; font-weight: 600; } button:hover { border-color: var(--brand); }
.danger { color: var(--bad); border-color: var(--bad); }
.wide { flex: 1 0 100%; display: grid; gap: 4px; }
table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: 6px 0 6px 12px; text-align: right; border-bottom: 1px solid var(--line); overflow-wrap: normal; }
tr > :first-child { text-align: left; padding-left: 0; overflow-wrap: anywhere; }
svg { width: 100%; } svg text { fill: var(--soft); font-size: 11px; } svg line { stroke: var(--line); }
svg rect, svg circle { fill: currentColor; } svg path { fill: none; stroke: currentColor; stroke-width: 2; }
svg .day { fill: transparent; } svg .day:hover { fill: var(--soft); opacity: .12; }
.key::before { content: ""; display: inline-block; width: 9px; height: 9px; border-radius: 2px; margin: 0 4px 0 8px; background: currentColor; }
.brand { color: var(--brand); } .pale { color: var(--pale); } .teal { color: var(--teal); }
.good { color: var(--good); } .bad { color: var(--bad); }
article { border-top: 1px solid var(--line); padding: 14px 0 4px; display: grid; gap: 10px 24px; }
@media (min-width: 900px) { article { grid-template-columns: 2fr 2fr 3fr 240px; } }
article > div { min-width: 0; } li { list-style: none; }
.text { white-space: pre-wrap; max-height: 12.75em; overflow: auto; }
code { font: 12px ui-monospace, Consolas, monospace; }
`;
