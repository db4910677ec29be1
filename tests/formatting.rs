//! Markdown conversion and splitting, through the public API.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use unicode_segmentation::UnicodeSegmentation;
use wa_channel::whatsapp::format::{from_markdown, split};

const NO_LIMIT: usize = usize::MAX;
const FAMILY: &str = "👩‍👩‍👦";

#[track_caller]
fn assert_converts(cases: &[(&str, &str)]) {
    for (markdown, expected) in cases {
        assert_eq!(from_markdown(markdown, NO_LIMIT), [*expected], "from {markdown:?}");
    }
}

#[track_caller]
fn assert_unchanged(texts: &[&str]) {
    texts.iter().for_each(|text| assert_converts(&[(text, text)]));
}

fn units(text: &str) -> usize {
    text.encode_utf16().count()
}

mod conversion {
    use super::*;

    #[test]
    fn styles_take_whatsapp_markers() {
        assert_converts(&[
            ("**a** __b__ *c* _d_ ~~e~~", "*a* *b* _c_ _d_ ~e~"),
            ("***both***", "_*both*_"),
            ("*a _b_ c*", "_a b c_"),
            ("**/help** or **src/**", "*/help* or *src/*"),
        ]);
    }

    #[test]
    fn bold_may_touch_punctuation_and_unspaced_scripts() {
        assert_converts(&[
            ("**Note:**text", "*Note:*text"),
            ("请**注意：**这里", "请*注意：*这里"),
        ]);
    }

    #[test]
    fn a_style_is_repeated_on_each_of_its_lines() {
        assert_converts(&[
            ("**a\nb**", "*a*\n*b*"),
            ("> *a  \r\n> b*", "> _a_  \r\n> _b_"),
            ("**a\\\nb**", "*a*\n*b*"),
        ]);
    }

    #[test]
    fn styles_wrap_literal_text_without_changing_it() {
        assert_converts(&[
            (r"**C:\tmp\** **2*3** **__main__.py**", r"*C:\tmp\* *2*3* *__main__.py*"),
            ("**https://a.example/x**, ok", "*https://a.example/x*, ok"),
            ("*see https://a.example/?q=*z* now*", "_see https://a.example/?q=*z* now_"),
            ("<details>\n**a**\n</details>", "<details>\n*a*\n</details>"),
        ]);
    }

    #[test]
    fn a_heading_is_one_bold_line() {
        assert_converts(&[
            ("### **Plan** for *today* ###\ntext", "*Plan for _today_*\ntext"),
            ("# Learn C#", "*Learn C#*"),
            ("Title\n=====", "*Title*"),
        ]);
    }

    #[test]
    fn rules_are_drawn() {
        assert_converts(&[
            ("a\n\n***\n\nb", "a\n\n──────────\n\nb"),
            ("a\nb\n---", "a\nb\n──────────"),
        ]);
    }

    #[test]
    fn links_and_images_show_their_destination() {
        assert_converts(&[
            ("[**a**](https://a.example/x_(y))", "*a* (https://a.example/x_(y))"),
            ("[a](https://a.example/?x&amp;y 'Title')", "a (https://a.example/?x&amp;y 'Title')"),
            ("[https://a.example](https://a.example)", "https://a.example"),
            ("<https://a.example/*b*>", "https://a.example/*b*"),
            ("[me@a.example](mailto:me@a.example)", "me@a.example"),
            ("![](https://a.example/i.png) ![cat](c.png)", "https://a.example/i.png cat (c.png)"),
        ]);
    }

    #[test]
    fn references_are_written_out_and_unused_definitions_stay() {
        assert_converts(&[
            ("[a][r] [r][]\n\n[r]: http://r.example", "a (http://r.example) r (http://r.example)"),
            ("so [1]\n\n[1]: http://r.example", "so [1] (http://r.example)"),
        ]);
        assert_unchanged(&["a\n\n[r]: http://r.example", "a[^1]\n\n[^1]: http://r.example"]);
        assert_unchanged(&["[Status]: fine", "[a]\n\n[a]: note"]);
    }

    #[test]
    fn lists_keep_their_numbers_and_nesting() {
        assert_converts(&[
            ("7) a\n   * **b**\n     * c\n7) d", "7) a\n   - *b*\n     - c\n7) d"),
            ("- [x] done\n- [ ] open", "- ☑ done\n- ☐ open"),
        ]);
    }

    #[test]
    fn a_narrow_table_is_a_line_a_row() {
        assert_converts(&[(
            "| Key | Use |\n|---|---|\n| *a* | `x\\|y` | surplus |\n| b | c<br>d |",
            "*Key* | *Use*\n_a_ | `x|y` | surplus\nb | c; d",
        )]);
    }

    #[test]
    fn a_wide_table_is_a_paragraph_a_row() {
        assert_converts(&[
            (
                "Plan|Cost|Seats\n-|-|-\nFree|0|\n**Pro**|9|5\nAsk us.",
                "Plan: *Free*\n- Cost: 0\n- Seats:\n\nPlan: *Pro*\n- Cost: 9\n- Seats: 5\n\nAsk us.",
            ),
            ("> a|b|c\n> -|-|-\n> 1|2|3", "> a: *1*\n> - b: 2\n> - c: 3"),
            ("a|b|c\n-|-|-", "*a* | *b* | *c*"),
        ]);
    }

    #[test]
    fn fences_lose_their_language_and_are_closed() {
        assert_converts(&[
            ("```c++\n  **a** &amp; \\*\n```", "```\n  **a** &amp; \\*\n```"),
            ("~~~\n# a\n~~~", "```\n# a\n```"),
            ("> ```js\n> a", "> ```\n> a\n> ```"),
        ]);
        assert_unchanged(&["```two words\na\n```", "```alone", "````md\n```\na\n```\n````"]);
    }

    #[test]
    fn escapes_and_entities_are_resolved() {
        assert_converts(&[(r"a\_b \$5 1\. \[2\] &lt;3 &amp; up", "a_b $5 1. [2] <3 & up")]);
    }

    #[test]
    fn code_and_names_are_unchanged() {
        assert_unchanged(&["`**a**` ``b`c``", "    **indented**", "<pre>\n**a**\n</pre>"]);
        assert_unchanged(&["a_b_c", "__about__.py", "if __name__ is x.__y__", "calls[0](event)"]);
        assert_unchanged(&["Vec<T> and <b>a</b>", "list<std::string>", "f(*args, **kwargs)"]);
    }

    #[test]
    fn stars_that_multiply_or_match_are_unchanged() {
        assert_unchanged(&["2*3*4", "2 * 3 * 4", "x**2 + y**2", "(a+b)*(c+d)*2", "a**b**c"]);
        assert_unchanged(&["*.md,*.rs", "src/**/*.rs", "count(*), sum(*)", "* * * * *"]);
        assert_unchanged(&["*️⃣ or x *️⃣", "**open _markers"]);
    }

    #[test]
    fn addresses_and_paths_are_unchanged() {
        assert_unchanged(&["https://a.example/~~b~~/__c__?d=*e*&copy;", "a.example/__b__/*c*"]);
        assert_unchanged(&["__me__@a.example", "Me <me@a.example>", "~/a or ~/b in ~5 min"]);
        assert_unchanged(&[r"C:\_a_\*.txt", r"\\host\share\$b", r"C:\* and D:\*", "C:\\a\\\nb"]);
        assert_unchanged(&[r"\d+\.\d+", r"\[ x \]", r"¯\_(ツ)_/¯"]);
    }

    #[test]
    fn short_replies_and_line_breaks_are_unchanged() {
        assert_unchanged(&["42.", "1) x", "+1", "-", "#", "#tag", ">5", "&nbsp;", "a\n-"]);
        assert_unchanged(&["a\nb_\n\n\nc", "a\r\nb_\r\n\r\nc", "+ added\n- removed"]);
    }
}

mod splitting {
    use super::*;

    #[test]
    fn blank_text_gives_no_chunks() {
        for blank in ["", " \r\n\t\u{A0}"] {
            assert!(from_markdown(blank, 1).is_empty() && split(blank, 100).is_empty());
        }
    }

    #[test]
    fn formatted_text_that_fits_is_unchanged() {
        assert_eq!(split("\n# **a** \n", 10), ["\n# **a** \n"]);
    }

    #[test]
    fn paragraphs_beat_lines_and_lines_beat_words() {
        assert_eq!(split("aaa bbb\n\ncc\ndd ee ff gg", 18), ["aaa bbb", "cc\ndd ee ff gg"]);
        assert_eq!(split("aaa bbb\r\n\r\ncc\r\ndd ee ff", 18), ["aaa bbb", "cc\r\ndd ee ff"]);
        assert_eq!(split("aaa bbb\n  cc dd ee ff", 18), ["aaa bbb", "  cc dd ee ff"]);
    }

    #[test]
    fn an_early_break_makes_no_tiny_chunk() {
        assert_eq!(split("a\n\nbb cc dd ee ff gg", 15), ["a\n\nbb cc dd ee", "ff gg"]);
        assert_eq!(split("a bbbbbbbbbbbb", 10), ["a bbbbbbbb", "bbbb"]);
    }

    #[test]
    fn styles_code_and_quotes_are_reopened() {
        assert_eq!(split("*aa _bb cc_ dd*", 10), ["*aa _bb_*", "*_cc_ dd*"]);
        assert_eq!(split("`aa *bb cc* dd`", 10), ["`aa *bb`", "`cc* dd`"]);
        assert_eq!(split("> aaaa bbbb cccc dddd", 16), ["> aaaa bbbb cccc", "> dddd"]);
    }

    #[test]
    fn lone_markers_are_not_reopened() {
        assert_eq!(split("~5 a_b 2*3 c_d 4*5", 10), ["~5 a_b 2*3", "c_d 4*5"]);
    }

    #[test]
    fn a_fence_is_reopened_with_its_indentation() {
        let chunks = split("```\naaaa\n  bbbb\n  cccc\n```", 20);
        assert_eq!(chunks, ["```\naaaa\n  bbbb\n```", "```\n  cccc\n```"]);
    }

    #[test]
    fn a_short_fence_moves_whole_to_the_next_chunk() {
        let chunks = split("some words first\n```\naa\n\nbb\ncc\n```", 30);
        assert_eq!(chunks, ["some words first", "```\naa\n\nbb\ncc\n```"]);
    }

    #[test]
    fn a_url_that_fits_stays_whole() {
        let url = "https://a.example/b_c/d";
        for text in [format!("go {url} now"), format!("请看这里{url}，谢谢你的帮助")] {
            assert!(split(&text, 24).iter().any(|chunk| chunk.contains(url)), "{text}");
        }
    }

    #[test]
    fn only_a_grapheme_over_the_limit_is_cut() {
        assert_eq!(split(&FAMILY.repeat(2), 15), [FAMILY, FAMILY]);
        assert_eq!(split(FAMILY, 3), ["👩\u{200D}", "👩\u{200D}", "👦"]);
        assert_eq!(split("a😀", 0), ["a", "😀"]);
    }

    #[test]
    fn awkward_input_keeps_its_text_and_a_bounded_size() {
        let many = |unit: &str| unit.repeat(10_000);
        for text in [
            many("> ") + "end",
            many("- ") + "a" + &many("\n") + "end",
            many("*a ") + "end" + &many(" a*"),
            many("![") + "end" + &many("](u)"),
            many("[r] ") + "end\n\n[r]: http://r.example/" + &many("u"),
            many("h") + "|b|c\n-|-|-\n" + &many("1|2|3\n") + "end",
            many("|h") + "\n" + &many("|-") + "\n" + &many("a|\n") + "end",
        ] {
            let output = from_markdown(&text, 4000).concat();
            assert!(output.contains("end") && output.len() < text.len() * 8);
        }
    }
}

mod properties {
    use super::*;

    /// `Ж` stands for the author's words.
    const MARKUP: &[&str] = &[
        "Ж",
        "Ж",
        "Ж",
        " ",
        " ",
        "    ",
        "\t",
        "\n",
        "\n\n",
        "\r\n",
        "\r",
        "*",
        "**",
        "_",
        "__",
        "~~",
        "`",
        "\n```",
        "> ",
        "- ",
        "1. ",
        "# ",
        "[",
        "]",
        "](u)",
        "![",
        "[r]",
        "[ ] ",
        "|",
        "\n-|-\n",
        "\n-|-|-\n",
        "---",
        "\\",
        "&amp;",
        "<b>",
        "http://a.bc/",
        "\n[r]: http://r.st",
        "中",
        "：",
        "\u{A0}",
        FAMILY,
    ];
    const PLAIN: &[&str] = &[
        "a", "é", " ", "    ", "\t", "\n", "\r\n", "\r", "-", "+", "=", ">", "1", ".", ")", "(",
        "]", "!", ":", "/", "@", "😀",
    ];

    fn text_of(pieces: &'static [&'static str]) -> impl Strategy<Value = String> {
        prop::collection::vec(prop::sample::select(pieces), 0..40).prop_map(|all| all.concat())
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 1000,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn chunks_fit_and_are_never_blank(text in text_of(MARKUP), limit in 0..40_usize) {
            for chunks in [from_markdown(&text, limit), split(&text, limit)] {
                prop_assert_eq!(chunks.is_empty(), text.trim().is_empty());
                for chunk in chunks {
                    prop_assert!(!chunk.trim().is_empty());
                    prop_assert!(units(&chunk) <= limit || chunk.chars().count() == 1);
                }
            }
        }

        #[test]
        fn no_words_are_lost(text in text_of(MARKUP), limit in 0..40_usize) {
            let words = |text: &str| text.matches('Ж').count();
            prop_assert_eq!(words(&split(&text, limit).concat()), words(&text));
            // A wide table repeats its headings.
            prop_assert!(words(&from_markdown(&text, limit).concat()) >= words(&text));
        }

        #[test]
        fn plain_text_converts_alike_with_and_without_markup_nearby(text in text_of(PLAIN)) {
            let alone = from_markdown(&format!("b\n\n{text}"), NO_LIMIT).concat();
            let beside = from_markdown(&format!("**b**\n\n{text}"), NO_LIMIT).concat();
            prop_assert_eq!(alone.strip_prefix('b'), beside.strip_prefix("*b*"));
        }

        #[test]
        fn every_chunk_of_bold_text_is_bold_and_has_whole_graphemes(
            text in text_of(&["ab", " c", "e\u{301}", "🇵🇹", "中", FAMILY]),
            limit in 10..40_usize,
        ) {
            let text = format!("x{text}x");
            let chunks = from_markdown(&format!("**{text}**"), limit);
            let mut graphemes = Vec::new();
            for chunk in &chunks {
                let inner = chunk.strip_prefix('*').and_then(|rest| rest.strip_suffix('*'));
                prop_assert!(inner.is_some_and(|inner| inner == inner.trim()), "{:?}", chunk);
                graphemes.extend(inner.unwrap().graphemes(true).filter(|g| *g != " "));
            }
            prop_assert!(graphemes.into_iter().eq(text.graphemes(true).filter(|g| *g != " ")));
        }
    }
}
