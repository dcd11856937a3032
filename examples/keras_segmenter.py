"""Train a stacked BiLSTM segmenter with plain Keras, save it, and query it through Flask.

python examples/keras_segmenter.py [CORPUS] [OUT]
"""

import sys
from pathlib import Path

import keras

import training
import zoo
from serving import create_app

corpus = sys.argv[1] if len(sys.argv) > 1 else Path(__file__).with_name("segmenter.txt")
out = Path(sys.argv[2] if len(sys.argv) > 2 else "runs/keras-segmenter")
sentences = Path(corpus).read_text(encoding="utf-8").strip().split("\n")
train, valid = sentences[len(sentences) // 10 :], sentences[: len(sentences) // 10]

model = training.create("segmenter", train, architecture="stacked", batch_size=8)
model.network.compile(
    keras.optimizers.Adam(5e-3), keras.losses.SparseCategoricalCrossentropy(from_logits=True)
)
model.network.fit(
    training.dataset(model, train),
    validation_data=training.dataset(model, valid, validation=True),
    epochs=12,
    shuffle=False,  # the data set shuffles itself
    callbacks=[
        training.callbacks.TaskMetrics(model, valid),  # adds val_f1
        keras.callbacks.TensorBoard(str(out / "logs")),
    ],
)
model.save(out)

client = create_app([zoo.load(out)]).test_client()
print(client.post(f"/api/{out.name}/segment", json={"inputs": ["我想喝一杯燕麦拿铁"]}).json)
