"""Distillation: reading unlabelled texts, saving a teacher's answers, and training a student."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import training
import zoo
from tests.tiny import EXAMPLES, TINY
from training.data import teacher as distillation
from training.data.readers.unlabelled import read_unlabelled
from training.engine.cluster import current_cluster
from training.tasks.vib import TASK
from zoo.models.vib.config import VibConfig

TEXTS = pd.read_csv(EXAMPLES / "vib.csv")["text"].tolist()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "\ufeffone, two\r\n\r\nthree\r\n"),
        ("a.csv", 'id,Text,label\n1,"one, two",x\n2,,y\n3,three,z\n'),
        ("a.csv", "id;sentence\n1;one, two\n2;three\n"),
        ("a.jsonl", '{"text": "one, two"}\n{"text": "three", "label": 1}\n'),
    ],
)
def test_unlabelled_texts_come_from_lines_or_a_column(trained, tmp_path, name, content):
    (tmp_path / name).write_text(content, encoding="utf-8")
    assert read_unlabelled(tmp_path / name, trained("vib").spec, "utf-8")[0] == [
        "one, two",
        "three",
    ]


def test_labelling_goes_on_from_the_saved_answers(trained, tmp_path, monkeypatch):
    model, asked = trained("vib"), []
    monkeypatch.setattr(distillation, "CHUNK_CHARACTERS", 500)
    predict = model.predict

    def label(stop_after):
        def counting(inputs):
            if len(asked) >= stop_after:
                raise KeyboardInterrupt
            asked.append(inputs)
            return predict(inputs)

        monkeypatch.setattr(model, "predict", counting)
        teacher = distillation.Teacher(model, TEXTS, "utf-8", tmp_path, current_cluster(), math.inf)
        return teacher.label(TASK(), model.spec.config, exclude=[])

    with pytest.raises(KeyboardInterrupt):
        label(stop_after=2)
    examples = label(stop_after=math.inf)
    assert [text for chunk in asked for text in chunk] == TEXTS
    answers = zip(TEXTS, predict(TEXTS), strict=True)
    assert examples == [(text, None, r["label"]) for text, r in answers if r["in_scope"] >= 0.2]


def test_a_student_has_the_teachers_classes_names_and_softened_probabilities(trained):
    task, teacher = TASK(), trained("vib").spec
    result = {
        "label": "a",
        "probabilities": {"a": 64 / 73, "b": 8 / 73, "c": 1 / 73},
        "in_scope": 1,
    }
    examples = task.examples_from_teacher(["my parcel"], [task.condense_answer(result)])
    renaming = replace(teacher, config=teacher.config.model_copy(update={"label_map": {"0": "a"}}))
    config = VibConfig(**task.student_defaults(renaming, {"tuning": "full"}), tuning="full")
    assert (config.label_map, config.learning_rate) == ({"0": "a"}, 1e-4)
    spec = task.create_spec(examples, config)
    _, targets, _ = next(iter(task.batches(examples, spec, True).in_order()))
    np.testing.assert_allclose(targets[0], np.array([16, 4, 1]) / 21, atol=1e-3)


def test_a_student_learns_its_teachers_answers_and_credits_its_data(trained, tmp_path, notes):
    teacher, settings = trained("vib"), {**TINY["vib"].settings, "encoder_layers": 1}
    del settings["base"]
    student = training.fit(
        "vib",
        teacher=teacher.folder.path,
        unlabelled=[*TEXTS, "0 1 2 3 4", "🍿"],
        valid=[(TEXTS[0], teacher.classify(TEXTS[:1])[0]["label"]), ("0 1", "oos")],
        out=tmp_path,
        export=False,
        **settings,
    )
    assert "texts that got no label, and 1 that are validation data" in notes.text
    answers = zip(student.classify(TEXTS), teacher.classify(TEXTS), strict=True)
    assert sum(ours["label"] == theirs["label"] for ours, theirs in answers) >= len(TEXTS) - 2
    assert not any("block_1" in name for name in student.folder.weights())
    assert [each.name for each in student.folder.manifest.data][-1] == "vib.csv"


def test_a_teacher_needs_texts_and_a_family_that_can_learn_from_it(trained, tmp_path):
    teacher = trained("vib")
    with pytest.raises(zoo.ZooError, match="together with --unlabelled"):
        training.fit("vib", teacher=teacher, out=tmp_path)
    with pytest.raises(zoo.ZooError, match="is a vib model, not a gpt2 one"):
        training.fit("gpt2", teacher=teacher, unlabelled=TEXTS, out=tmp_path)
    with pytest.raises(zoo.ZooError, match="cannot learn from a teacher"):
        training.fit("gpt2", teacher="gpt2-imdb", unlabelled=TEXTS, out=tmp_path)
    assert not list(tmp_path.iterdir())
