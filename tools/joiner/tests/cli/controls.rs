//! Mistakes in a pool's schedules and annotations.

use crate::support::{POOL, assert_mentions, plan};

fn with_annotation(annotation: &str) -> String {
    POOL.replacen("name: main", &format!("name: main\n  annotations: {{{annotation}}}"), 1)
}

#[test]
fn a_schedule_that_cannot_be_read_fails_a_plan_that_has_no_nodes() {
    let with = |schedule: &str| {
        let budgets = format!(
            "spec:\n  disruption: {{consolidateAfter: 0s, budgets: [{{nodes: '0', schedule: '{schedule}', duration: 1h}}]}}\n"
        );
        plan(POOL.replacen("spec:\n", &budgets, 1))
    };
    assert_eq!(with("CRON_TZ=America/New_York 0 9 * * mon-fri").code, Some(0));
    for (schedule, fix) in [("61 9 * * *", "write five cron fields"), ("CRON_TZ=Berlin 0 9 * * *", "Europe/Berlin")] {
        let run = with(schedule);
        assert_eq!(run.code, Some(2), "{run:?}");
        assert_mentions(&run.err, &["in.yaml", "budgets[0].schedule", fix]);
    }
}

#[test]
fn a_bad_annotation_fails_the_pool_with_the_fix() {
    for (annotation, fix) in [
        ("joiner.sh/time-zone: Mars", "IANA name"),
        ("joiner.sh/max-spot: '0.7'", "from 0% to 100%"),
        ("joiner.sh/canary-nodes: '0'", "above 0"),
        ("joiner.sh/canary-soak: soon", "such as 30m"),
        ("joiner.sh/resume-drift: 'true'", "the present time"),
    ] {
        let run = plan(with_annotation(annotation));
        assert_eq!(run.code, Some(2), "{run:?}");
        assert_mentions(&run.err, &[annotation.split(':').next().unwrap(), fix]);
    }
}
