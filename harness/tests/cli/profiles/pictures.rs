//! Charts, flame graphs and folded stacks.

use super::{EPOLL, lab_with, profiled_lab};

#[test]
fn plots_have_flame_graphs_and_stacks_in_nanoseconds() {
    let lab = profiled_lab();
    lab.run("report run --plots plots --html page.html").exits(0);
    let plot = |name: &str| lab.read(&format!("plots/exchange-{name}"));
    let expected = "main;enter;do_syscall_64_[k];io_submit_sqes_[k] 300000\n\
                    main;enter;do_syscall_64_[k];io_submit_sqes_[k];udp_sendmsg_[k] 1000000\n\
                    main;turn 200000\n";
    assert_eq!(plot("stacks-of-io_uring-cores-1.folded"), expected);
    assert!(plot("flame-graph-of-epoll-cores-1.svg").contains("<title>syscall: 1,800 ns"));
    // The two reach it by different callers.
    let differential = plot("differential-flame-graph-of-io_uring-against-epoll-cores-1.svg");
    assert!(differential.contains("<title>udp_sendmsg: 1,000 → 1,000 ns (0)"), "{differential}");
    assert!(plot("from-epoll-to-io_uring-cores-1.svg").contains("io_uring itself: +300"));
    let page = lab.read("page.html");
    assert!(page.contains("Where the CPU time goes") && page.contains("Flame graph of epoll"));
}

#[test]
fn a_symbol_stays_text() {
    let name = "</title></svg><script>x</script>\u{1b}[2J\n*a*&b 12";
    let lab = lab_with([EPOLL, &[("main;NAME|", 99)]], |record| {
        let frames = &mut record["profiles"][0]["processes"][0]["frames"];
        if frames[1] == "NAME" {
            frames[1] = format!("a;{name}").into();
        }
    });
    let terminal = lab.run("report run --plots plots --html page.html").exits(0).stdout;
    let markdown = lab.run("report run --format markdown").exits(0).stdout;
    let svgs = lab.names_in("plots").into_iter().filter(|name| name.contains(".svg"));
    let svgs = svgs.map(|name| lab.read(&format!("plots/{name}")));
    for text in svgs.chain([lab.read("page.html"), markdown]) {
        assert!(!text.contains("script>") && !text.contains('\u{1b}'), "{text}");
    }
    assert!(terminal.contains(r"\n*a*&b 12") && !terminal.contains('\u{1b}'), "{terminal}");
    let folded = lab.read("plots/exchange-stacks-of-io_uring-cores-1.folded");
    assert!(
        folded.starts_with("main;a:</title>") && folded.ends_with("\\n*a*&b 12_ 990000\n"),
        "{folded}"
    );
}
