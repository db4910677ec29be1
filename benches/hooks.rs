//! Dispatching an event to 0, 1 and 10 hooks that do nothing.
#![allow(missing_docs)]

use std::{hint::black_box, time::Duration};

use criterion::{Criterion, criterion_group, criterion_main};
use futures::FutureExt;
use wa_channel::{
    Flow, Hooks,
    hooks::{HookContext, Intercepted, MessageSending, SessionStart, Watched},
};

fn dispatch(criterion: &mut Criterion) {
    let context = HookContext::new("whatsapp", Default::default());
    for count in [0, 1, 10] {
        let hooks = Hooks::new();
        for priority in 0..count {
            let hooks = hooks.with_priority(priority % 3);
            hooks.watch(async |event: &SessionStart| {
                black_box(event);
                Ok(())
            });
            hooks.intercept(async |_: &mut MessageSending| Ok(black_box(Flow::Continue)));
        }
        let watched = SessionStart::new(context.clone());
        criterion.bench_function(&format!("hooks/watch/{count}"), |bencher| {
            bencher.iter(|| hooks.dispatch(watched.as_event()).now_or_never().unwrap());
        });
        let mut intercepted = MessageSending::new(context.clone(), "hi".into());
        criterion.bench_function(&format!("hooks/intercept/{count}"), |bencher| {
            bencher.iter(|| hooks.dispatch(intercepted.as_event()).now_or_never().unwrap());
        });
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default().warm_up_time(Duration::from_millis(300)).measurement_time(Duration::from_secs(1));
    targets = dispatch
}
criterion_main!(benches);
