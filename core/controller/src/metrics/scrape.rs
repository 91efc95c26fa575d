//! The text of one scrape. Gauges of single objects are written straight to it, so none outlives its object.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::metric::{Counter, Gauge, LabelPairs, Metric};
use super::registry::{self, render, sample};

/// The objects whose series make up one piece of the reply.
const PIECE: usize = 128;

/// Takes the labels and the value of one series.
pub(crate) type Writer<'a> = dyn FnMut(LabelPairs, f64) + 'a;

pub(crate) struct Scrape {
    /// Metrics whose name starts otherwise are left out.
    prefix: &'static str,
    families: BTreeMap<&'static str, String>,
    /// By metric: the series that follow its text in `families`.
    deferred: BTreeMap<&'static str, Box<dyn Iterator<Item = String> + Send>>,
}

impl Scrape {
    pub(crate) fn of_names_from(prefix: &'static str) -> Self {
        Self { prefix, families: BTreeMap::new(), deferred: BTreeMap::new() }
    }

    pub(crate) fn gauge(&mut self, gauge: &Gauge, labels: LabelPairs, value: f64) {
        self.write(gauge.metric(), labels, value);
    }

    /// For a total that is kept elsewhere.
    pub(crate) fn counter(&mut self, counter: &Counter, labels: LabelPairs, total: f64) {
        self.write(counter.metric(), labels, total);
    }

    /// Gives all of a gauge's series, which are formatted only as they are sent. In a large cluster, those of the pods and
    /// nodes would take as much memory as the index, and hold up the driver.
    pub(crate) fn gauge_of_each<T: Send + Sync + 'static>(
        &mut self,
        gauge: &'static Gauge,
        objects: Arc<[T]>,
        describe: impl Fn(&T, &mut Writer<'_>) + Send + 'static,
    ) {
        let (metric, count) = (gauge.metric(), objects.len());
        let piece = move |first: usize| {
            let mut text = String::new();
            for object in objects[first..].iter().take(PIECE) {
                describe(object, &mut |labels, value| write(&mut text, metric, labels, value));
            }
            text
        };
        if count > 0 {
            self.family(metric);
            self.deferred.insert(metric.name(), Box::new((0..count).step_by(PIECE).map(piece)));
        }
    }

    fn write(&mut self, metric: &Metric, labels: LabelPairs, value: f64) {
        write(self.family(metric), metric, labels, value);
    }

    pub(crate) fn family(&mut self, metric: &Metric) -> &mut String {
        let (name, help, kind) = (metric.name(), metric.help(), metric.kind());
        self.families.entry(name).or_insert_with(|| format!("# HELP {name} {help}\n# TYPE {name} {kind}\n"))
    }

    /// Adds the metrics that are kept between scrapes, and gives the text piece by piece.
    pub(crate) fn finish(mut self) -> impl Iterator<Item = String> + Send {
        registry::write_all(&mut self);
        let Self { prefix, families, mut deferred } = self;
        let served = families.into_iter().filter(move |(name, _)| name.starts_with(prefix));
        served.flat_map(move |(name, text)| std::iter::once(text).chain(deferred.remove(name).into_iter().flatten()))
    }
}

fn write(text: &mut String, metric: &Metric, labels: LabelPairs, value: f64) {
    metric.check(labels);
    sample(text, metric.name(), "", &render(labels), value);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_series_of_many_objects_come_in_pieces_under_one_heading() {
        static EACH: Gauge = Gauge::new("each_number", &["name"], "Numbers.");
        let mut scrape = Scrape::of_names_from("each_");
        let numbers: Arc<[u32]> = (0..300).collect();
        scrape.gauge_of_each(&EACH, numbers, |number, write| write(&[("name", &number.to_string())], 1.0));
        let pieces = Vec::from_iter(scrape.finish());
        let series = String::from_iter((0..300).map(|number| format!("each_number{{name=\"{number}\"}} 1\n")));
        assert_eq!(pieces.concat(), format!("# HELP each_number Numbers.\n# TYPE each_number gauge\n{series}"));
        assert!(pieces.iter().all(|piece| piece.lines().count() <= PIECE));
    }
}
