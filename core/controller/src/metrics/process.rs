//! What the process uses, under the names that Prometheus' own clients give it.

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
    #[cfg(target_os = "linux")]
    let _ = read_procfs(scrape);
}

#[cfg(target_os = "linux")]
fn read_procfs(scrape: &mut Scrape) -> procfs::ProcResult<()> {
    let (process, ticks) = (procfs::process::Process::myself()?, procfs::ticks_per_second() as f64);
    let stat = process.stat()?;
    scrape.counter(&CPU, &[], (stat.utime + stat.stime) as f64 / ticks);
    scrape.gauge(&RESIDENT, &[], (stat.rss * procfs::page_size()) as f64);
    scrape.gauge(&VIRTUAL, &[], stat.vsize as f64);
    scrape.gauge(&OPEN_FILES, &[], process.fd_count()? as f64);
    scrape.gauge(&STARTED, &[], procfs::boot_time_secs()? as f64 + stat.starttime as f64 / ticks);
    if let procfs::process::LimitValue::Value(limit) = process.limits()?.max_open_files.soft_limit {
        scrape.gauge(&MOST_FILES, &[], limit as f64);
    }
    Ok(())
}
