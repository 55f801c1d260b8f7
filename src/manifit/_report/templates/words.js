// The terms of a text: its words, and the phrases in which a word is denied.
// "No damage or injury" has "no damage" and "no damage or injury", and neither word by itself.

const wordSet = (text) => new Set(text.split(/\s+/));
const NEGATIONS = wordSet(`no not none never neither nor without cannot non zero nil
  kein keine keinen nicht ohne sans pas aucun aucune sin não sem senza не нет без
  不 没 没有 无 無 未 不是 并非`);
const COMMON_WORDS = wordSet(`a about after all also am an and any are as at be been before being by
  can could did do does for from had has have he her his i if in into is it its me my of on or our
  she so some than that the their them then there these they this those to us very was we were what
  when which who will with would you your 的 了 是 在 和 也 很 我`);
const DENIAL_ENDS = wordSet("and but however although though except yet 但 但是");
const DENIED_WORDS = 3; // A denial reaches over so many words that are not common ones.
const CLAUSE_END = /[.,;:!?()\n。，；：！？、]|\s[-–—]+\s/;
const WORD = /[\p{L}\p{M}\p{N}]+(?:'\p{L}+)*/gu;
const UNSPACED = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}]/u;
const MARKUP = /<\/?[a-z][^<>]{0,200}>|&#?\w+;|https?:\/\/\S+/g;
const segmenter = Intl.Segmenter && new Intl.Segmenter(undefined, { granularity: "word" });

function wordsOf(clause) {
  const runs = clause.match(WORD) ?? [];
  if (!segmenter || !UNSPACED.test(clause)) return runs;
  return runs.flatMap((run) => Array.from(segmenter.segment(run), ({ segment }) => segment));
}

const isNegation = (word) => NEGATIONS.has(word) || word.endsWith("n't");
const isKeyword = (word) => !COMMON_WORDS.has(word) && (word.length > 1 || UNSPACED.test(word));

function termsOf(text) {
  const terms = new Set();
  const plain = folded(text).replaceAll("’", "'").replace(MARKUP, " ");
  for (const clause of plain.split(CLAUSE_END)) {
    let phrase = "";
    let reach = 0;
    for (const word of wordsOf(clause)) {
      if (isNegation(word)) {
        [phrase, reach] = [word, DENIED_WORDS];
      } else if (DENIAL_ENDS.has(word)) {
        reach = 0;
      } else if (reach) {
        phrase += UNSPACED.test(word) ? word : ` ${word}`;
        if (!isKeyword(word)) continue;
        terms.add(phrase);
        reach--;
      } else if (isKeyword(word)) {
        terms.add(word);
      }
    }
  }
  return [...terms];
}

// Returns whether one term is the other with more words after it.
function areForms(...terms) {
  const [short, long] = terms.sort();
  return long.startsWith(UNSPACED.test(short) ? short : `${short} `);
}

// A column holds text if it has more values than a legend could show, of several words each.
function holdsText({ levels, isClusters }) {
  if (!levels || isClusters || levels.length <= PALETTE.length) return false;
  const sample = spacedSample(levels, 100);
  const isWordy = (level) => /\p{L}\S*\s+\p{L}/u.test(level) || UNSPACED.test(level);
  return sample.filter(isWordy).length > sample.length / 2;
}

// Returns how many of the rows have each term. A cell is cut into terms only once.
function termCounts(column, rows) {
  column.terms ??= [];
  const counts = new Map();
  for (const row of rows) {
    const terms = column.terms[column.codes[row]] ??= termsOf(cellText(column, row));
    for (const term of terms) counts.set(term, (counts.get(term) ?? 0) + 1);
  }
  return counts;
}
