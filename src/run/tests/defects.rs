use crate::handoff::Defect;
use crate::run::defects::Defects;
use crate::run::model::{Changes, TaskId};

#[test]
fn the_same_words_again_are_news_only_if_they_make_a_defect_serious_or_undo_its_mend() {
    let mut defects = Defects::load(&mut Changes::default());
    let report = |defects: &mut Defects, is_serious| {
        defects.report(TaskId(1), Defect { is_serious, text: "it leaks".into() })
    };

    assert_eq!(
        [false, false, true, true, false].map(|it| report(&mut defects, it)),
        [Some(1), None, Some(1), None, None]
    );
    defects.mend(&[1], TaskId(2), false);
    defects.mend(&[], TaskId(2), false);
    assert_eq!(defects[1].mended_by, None);
    defects.mend(&[1, 7], TaskId(2), false);
    defects.mend(&[], TaskId(2), true);
    assert_eq!(report(&mut defects, false), Some(1));
    assert_eq!((defects.len(), defects[1].is_serious, defects[1].mended_by), (1, true, None));
}
