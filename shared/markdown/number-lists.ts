// Distinguishes a citation of several sources from an interval or an array, which look the same. In doubt the text is
// left as written, since that loses a link but no meaning.

const NUMBER_LIST = /^\[\d+(?: ?[,;–-] ?\d+)+\]$/;
const CITATION_CUE =
  /\b(?:see|see also|cf\.|sources?|references?|quellen?|fuentes?|fontes?|according to|(?:described|documented|explained|noted|shown|stated) in):? $/i;
/** A noun, verb or preposition that takes a value. */
const VALUE_WORD =
  /\b(?:interv\p{L}+|ranges?|arrays?|lists?|vectors?|tuples?|pairs?|sets?|matrix|shape|bounds|domain|coordinates|indices|values?|inputs?|outputs?|is|are|was|be|becomes|equals|gives|gets?|returns?|prints?|yields?|in|within|between|from|to|of|as|like|over|on|inside|outside|into|with|were|use|pass|enter|scale|returned|printed|yielded|got|bereich|liste|ist|est|es):? [*_(]{0,3}$/iu;
/** An operator, an enclosing array, the previous element of one, or a subscripted variable. */
const VALUE_SYNTAX =
  /(?:[=∈∉⊂⊆∪∩×+→[{] ?|\d[,;] ?\d+\], ?|(?<![\p{L}\p{N}'’])[a-z]|(?:区间|區間|区間|範囲|数组|配列) ?)$/u;
/** A citation follows a statement. A line, a list item or a table cell that has no words yet contains none. */
const NO_STATEMENT = /(?:^|\|)[\s>*_#+-]*(?:\d+[.)] [*_]*)?$/;
/** A label, an opening quotation mark, emphasis or formula, a function call, or an earlier list that was left as written. */
const VALUE_INTRODUCTION = /(?:: [*_]*|:\*\* |：|(?:^|\s)(?:["'“„«$]|\*{1,3})|\w\(|\d[,;] ?\d+\],? (?:and|or) )$/;
/** A citation ends a clause, so a lowercase word or an operator after it marks a value. */
const CLAUSE_CONTINUATION =
  /^ (?!(?:and|or|but|while|whereas|although|because|so|which|und|oder|aber|et|ou|mais|y|pero)(?!\p{L}))[\p{Ll}=∪∩×+→]/u;

/** `before` is the text since the start of the line or of its previous marker, and `after` the text that follows. */
export function isNumberList(marker: string, before: string, after: string): boolean {
  if (!NUMBER_LIST.test(marker)) return false;
  const context = before.slice(-40);
  if (CITATION_CUE.test(context)) return false;
  const numbers = marker.match(/\d+/g) ?? [];
  const hasDuplicates = new Set(numbers).size < numbers.length;
  const isIntroduced = NO_STATEMENT.test(context) || VALUE_INTRODUCTION.test(context);
  return (
    hasDuplicates ||
    isIntroduced ||
    VALUE_WORD.test(context) ||
    VALUE_SYNTAX.test(context) ||
    CLAUSE_CONTINUATION.test(after)
  );
}
