//! What the process uses, under the names that Prometheus' own clients give it.

use std::fs;

use rustix::param::{clock_ticks_per_second, page_size};
use rustix::process::{Resource, getrlimit};

use super::Scrape;

crate::declare_metrics! { pub(crate) ALL;
    CPU: Counter = "process_cpu_seconds_total" [] "CPU time, in the program and in the kernel.";
    RESIDENT: Gauge = "process_resident_memory_bytes" [] "Memory in use.";
    VIRTUAL: Gauge = "process_virtual_memory_bytes" [] "Address space in use.";
    STARTED: Gauge = "process_start_time_seconds" [] "When the process started, in Unix time.";
    OPEN_FILES: Gauge = "process_open_fds" [] "Open files and connections.";
    MOST_FILES: Gauge = "process_max_fds" [] "The limit on those.";
}

/// What the system does not tell is left out.
pub(crate) fn scrape(scrape: &mut Scrape) {
    let read = |path| fs::read_to_string(path).unwrap_or_default();
    if let Some(usage) = Usage::parse(&read("/proc/self/stat"), &read("/proc/stat"), clock_ticks_per_second() as f64) {
        scrape.counter(&CPU, &[], usage.cpu_seconds);
        scrape.gauge(&RESIDENT, &[], usage.resident_pages * page_size() as f64);
        scrape.gauge(&VIRTUAL, &[], usage.virtual_bytes);
        scrape.gauge(&STARTED, &[], usage.started);
    }
    if let Ok(files) = fs::read_dir("/proc/self/fd") {
        scrape.gauge(&OPEN_FILES, &[], files.count() as f64);
    }
    if let Some(limit) = getrlimit(Resource::Nofile).current {
        scrape.gauge(&MOST_FILES, &[], limit as f64);
    }
}

#[derive(Debug, PartialEq)]
struct Usage {
    cpu_seconds: f64,
    started: f64,
    virtual_bytes: f64,
    resident_pages: f64,
}

impl Usage {
    fn parse(process: &str, system: &str, ticks_per_second: f64) -> Option<Self> {
        // Numbered as in proc_pid_stat(5). The second is the program's name, which may hold spaces and brackets.
        let fields: Vec<_> = process.rsplit_once(')')?.1.split_whitespace().collect();
        let field = |number: usize| fields.get(number - 3)?.parse::<f64>().ok();
        let booted: f64 = system.lines().find_map(|line| line.strip_prefix("btime "))?.parse().ok()?;
        Some(Self {
            cpu_seconds: (field(14)? + field(15)?) / ticks_per_second,
            started: booted + field(22)? / ticks_per_second,
            virtual_bytes: field(23)?,
            resident_pages: field(24)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn usage_is_read_whatever_the_program_is_called() {
        let process =
            "7 (a) b) S 1 7 7 0 -1 4194304 90 0 0 0 250 50 9 9 20 0 3 0 1200 8192000 300 18446744073709551615";
        let usage = Usage { cpu_seconds: 3.0, started: 1012.0, virtual_bytes: 8_192_000.0, resident_pages: 300.0 };
        assert_eq!(Usage::parse(process, "cpu 1 2\nbtime 1000\nprocesses 5\n", 100.0), Some(usage));
        assert_eq!(Usage::parse("", "", 100.0), None);
    }
}
