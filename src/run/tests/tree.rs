use super::records::*;
use crate::plan::TaskSpec;
use crate::run::model::*;

#[test]
fn edges_follow_a_plan_that_is_revised() {
    let after_a = TaskSpec { depends_on: vec!["a".into()], ..worker("b") };
    let mut tree = tree([worker("a"), after_a, verifier("c", "a")].map(|spec| (ROOT, spec)));
    assert_eq!((&tree.edges(A).dependants, &tree.edges(A).verifiers), (&vec![B], &vec![C]));

    tree.replace(B, worker("b"));
    tree.replace(C, verifier("c", "b"));
    tree.link(ROOT);

    assert!(tree.edges(A).dependants.is_empty() && tree.edges(A).verifiers.is_empty());
    assert_eq!(tree.target(C), Some(B));
}

#[test]
fn a_task_is_found_by_its_path_or_by_a_name_that_only_it_has() {
    let tree = tree([(ROOT, worker("api")), (A, worker("docs")), (B, worker("docs")), (A, worker("routes"))]);

    assert_eq!(["api/docs/", "routes", "_root"].map(|it| tree.find(it)), [Ok(B), Ok(TaskId(4)), Ok(ROOT)]);
    assert!(tree.find("docs").unwrap_err().contains("api/docs, api/docs/docs"));
    assert!(tree.find("apj").unwrap_err().contains("did you mean `api`"));
    assert_eq!((tree.descendants(A), tree.deepest()), (vec![B, C, TaskId(4)], 2));
}
