//! Converting and splitting typical replies, and the largest awkward ones.
#![allow(missing_docs, reason = "criterion's macros generate undocumented items")]

use std::hint::black_box;
use std::time::Duration;

use criterion::{BenchmarkId, Criterion, criterion_group, criterion_main};
use wa_channel::whatsapp::format::from_markdown;

const CHUNK_LIMIT: usize = 4000;
const MIB: usize = 1 << 20;

fn rich(n: usize) -> String {
    format!(
        "## Task {n}\n\nYour **table** is booked and the kitchen expects you *at eight*. \
         Send `check {n}` or see [the menu](https://example.com/m/{n}).\n\n\
         - seated by a window\n- passed on to the **kitchen**\n\n```sh\ncheck --id {n}\n```\n\n\
         Write back whenever you need a different evening or a few more seats too.\n\n"
    )
}

fn plain(n: usize) -> String {
    format!(
        "Table {n} is booked and we expect you there at eight. \
         Write back whenever you need a different evening or a few more seats too.\n\n"
    )
}

/// Exactly `size` bytes of numbered ASCII pieces, or a peer's own file from `WA_WORKLOADS`.
fn fill(name: &str, size: usize, piece: fn(usize) -> String) -> String {
    if let Ok(dir) = std::env::var("WA_WORKLOADS") {
        return std::fs::read_to_string(format!("{dir}/{name}-{size}.md")).unwrap();
    }
    (0..).flat_map(|n| piece(n).into_bytes()).take(size).map(char::from).collect()
}

fn awkward() -> [(&'static str, String); 6] {
    [
        ("one-word", "a".repeat(MIB)),
        ("deep-quotes", "> ".repeat(MIB / 2 - 1) + "a"),
        ("deep-emphasis", "*a ".repeat(MIB / 6) + &" a*".repeat(MIB / 6)),
        ("deep-brackets", "![".repeat(MIB / 6) + &"](u)".repeat(MIB / 6)),
        ("long-table", "a|b|c\n-|-|-\n".to_owned() + &"1|2|3\n".repeat(MIB / 6 - 2)),
        (
            "references",
            "[r] ".repeat(MIB / 8) + "\n\n[r]: http://r.example/" + &"u".repeat(MIB / 2),
        ),
    ]
}

fn markdown(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("markdown");
    group.warm_up_time(Duration::from_millis(300));
    group.measurement_time(Duration::from_secs(1)).sample_size(10);
    let typical = [200, 4096, 65536].into_iter().flat_map(|size| {
        [("rich", size, fill("rich", size, rich)), ("plain", size, fill("plain", size, plain))]
    });
    for (name, size, text) in typical.chain(awkward().map(|(name, text)| (name, MIB, text))) {
        group.bench_function(BenchmarkId::new(name, size), |bencher| {
            bencher.iter(|| from_markdown(black_box(&text), CHUNK_LIMIT));
        });
    }
    group.finish();
}

criterion_group!(benches, markdown);
criterion_main!(benches);
