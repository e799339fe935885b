//! Which rows the tree has, when there is room for only so many. Tasks go by their position in [`RunView::all`].

use super::snapshot::{RunView, TaskView};
use crate::run::TaskStatus;

pub struct Row {
    /// The lines that lead to it from its planner.
    pub guide: String,
    /// `None` for a row that only stands for `folded`.
    pub task: Option<usize>,
    /// The task's children, or the row's siblings, that have no row of their own.
    pub folded: Vec<usize>,
}

/// A row for every task if they fit in `room`. Otherwise those that matter most, and a count of the rest.
pub fn outline(snapshot: &RunView, room: usize) -> Vec<Row> {
    let family = Family::of(snapshot);
    let count = family.parents.len();
    if count <= room {
        return family.rows(&vec![true; count]);
    }
    let is_open = |task: usize| !matches!(snapshot.at(task).status, TaskStatus::Landed | TaskStatus::Dropped);
    let in_open_scopes = |&task: &usize| family.lineage(task).skip(1).all(is_open);
    let mut wanted = (1..count).filter(in_open_scopes).collect::<Vec<_>>();
    wanted.sort_by_cached_key(|&task| (urgency(snapshot.at(task)), family.lineage(task).count()));
    let (mut shown, mut rows) = (vec![false; count], Vec::new());
    for task in [0].into_iter().chain(wanted) {
        family.lineage(task).for_each(|task| shown[task] = true);
        let more = family.rows(&shown);
        if more.len() > room.max(1) {
            break;
        }
        rows = more;
    }
    rows
}

/// Lower is folded last.
fn urgency(task: &TaskView) -> u8 {
    match task.status {
        _ if task.needs.is_some() => 0,
        TaskStatus::Failed | TaskStatus::Blocked => 1,
        TaskStatus::Running | TaskStatus::HandedOff => 2,
        TaskStatus::Pending => 3,
        TaskStatus::Landed | TaskStatus::Dropped => 4,
    }
}

struct Family {
    /// The root has none.
    parents: Vec<Option<usize>>,
    children: Vec<Vec<usize>>,
}

impl Family {
    fn of(snapshot: &RunView) -> Family {
        let mut family = Family { parents: vec![None], children: vec![Vec::new(); snapshot.tasks.len() + 1] };
        let mut above = vec![0];
        for (position, task) in snapshot.all().enumerate().skip(1) {
            above.truncate(task.path.split('/').count());
            let parent = above[above.len() - 1];
            family.parents.push(Some(parent));
            family.children[parent].push(position);
            above.push(position);
        }
        family
    }

    /// The task, then each planner above it but the root.
    fn lineage(&self, task: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(task), |&task| self.parents[task].filter(|&parent| parent > 0))
    }

    fn rows(&self, shown: &[bool]) -> Vec<Row> {
        let mut rows = Vec::new();
        let mut stack = vec![Row { guide: String::new(), task: Some(0), folded: Vec::new() }];
        while let Some(mut row) = stack.pop() {
            let children = row.task.map_or(&[][..], |task| &self.children[task]);
            let (open, folded): (Vec<_>, Vec<_>) = children.iter().partition(|&&child| shown[child]);
            if open.is_empty() && row.task.is_some() {
                row.folded = folded;
            } else {
                let stem = row.guide.replace('├', "│").replace('└', " ");
                let rest = (!folded.is_empty()).then_some((None, folded));
                let below = open.into_iter().map(|child| (Some(child), Vec::new())).chain(rest);
                stack.extend(below.rev().enumerate().map(|(from_last, (task, folded))| Row {
                    guide: format!("{stem}{} ", if from_last == 0 { '└' } else { '├' }),
                    task,
                    folded,
                }));
            }
            rows.push(row);
        }
        rows
    }
}
