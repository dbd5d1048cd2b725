"""Building a run's model, training it, and exporting its generator."""

import dataclasses
import logging
import time

import keras
import numpy as np
import tensorflow as tf

from tfgan_zoo.config.catalog import DEFAULT_FORMATS
from tfgan_zoo.config.options import get_short_name
from tfgan_zoo.config.settings import Settings
from tfgan_zoo.data.dataset import Dataset
from tfgan_zoo.data.indices import iterate_blocks, split_indices, subsample_indices
from tfgan_zoo.errors import ZooError, summarize_error
from tfgan_zoo.networks import factory, unet
from tfgan_zoo.networks.architecture import Architecture
from tfgan_zoo.serving.export import export_servable
from tfgan_zoo.serving.keras_models import create_servable
from tfgan_zoo.serving.servable import Servable
from tfgan_zoo.storage import checkpoints, files
from tfgan_zoo.storage.checkpoints import Checkpoint, Progress
from tfgan_zoo.storage.metadata import ModelMetadata
from tfgan_zoo.storage.run_directory import RunDirectory, RunRecord
from tfgan_zoo.training import model_builder, schedule
from tfgan_zoo.training.assessment import assess_run, select_features
from tfgan_zoo.training.batch_sources import BatchSource, FeatureBatchSource, TranslationBatchSource
from tfgan_zoo.training.distribution import Hardware, select_hardware
from tfgan_zoo.training.initial_state import InitialState
from tfgan_zoo.training.metrics_logger import MetricsLogger
from tfgan_zoo.training.monitor import Monitor, TranslationMonitor
from tfgan_zoo.training.report import write_report
from tfgan_zoo.training.request import RunRequest
from tfgan_zoo.training.step_runner import StepRunner
from tfgan_zoo.training.trainer import Trainer
from tfgan_zoo.variants import state
from tfgan_zoo.variants.base import BaseGAN

_FITTED_IMAGE_COUNT = 320
_log = logging.getLogger(__name__)


def train_and_export(
    run: RunDirectory, request: RunRequest, initial: InitialState
) -> tuple[ModelMetadata | None, bool]:
    """Return the export's metadata, and whether the budget was already complete."""
    try:
        return _train_and_export(run, request, initial)
    except tf.errors.ResourceExhaustedError as error:
        raise ZooError("out of memory; lower --batch_size, --image_size or --width") from error
    except (tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.CancelledError) as error:
        cause = summarize_error(error)
        raise ZooError(f"lost a worker ({cause}); restart all workers to resume") from error


def _train_and_export(
    run: RunDirectory, request: RunRequest, initial: InitialState
) -> tuple[ModelMetadata | None, bool]:
    dataset, hardware = initial.dataset, select_hardware(initial.settings)
    progress = initial.checkpoint.progress if initial.checkpoint else Progress()
    was_finished = schedule.is_complete(initial.settings, progress)
    if was_finished and not hardware.is_chief:
        return None, True
    model, record = _build_model(request, initial, hardware)
    feature_name = select_features(record.settings, dataset) if hardware.is_chief else ""
    settings, architecture = record.settings, Architecture.from_record(record.network)
    if record.build_metadata(0, 0).network:
        ema_generator = factory.build_generator(architecture)
    else:
        ema_generator = factory.clone_network(model.generator, float32=True)
    servable = Servable.from_keras(ema_generator, record.build_metadata(0, 0))
    split = split_indices(dataset, settings.held_out)
    monitor = (TranslationMonitor if architecture.input_channels else Monitor)(
        model, dataset, split, servable.create_sampler(), ema_generator
    )
    if initial.checkpoint:
        state.restore_state(model, initial.checkpoint)
    if not was_finished:
        for matching in model.feature_matching:
            matching.trace_functions()
        checkpoint = initial.checkpoint or _initialize_weights(
            model, initial, record, split.training
        )
        runner = StepRunner(
            model,
            hardware,
            _create_batch_source(model, dataset, split.training, settings),
            settings.batch_size,
        )
        checkpoint = _synchronize_initial_checkpoint(checkpoint, run, record, hardware)
        _log.info(
            "%s %s with %s networks for %s (%s) in %s.",
            f"Resuming from step {progress.step:,}:" if progress.step else "Training",
            *map(get_short_name, (settings.variant, settings.network)),
            f"{settings.steps:,} steps" if settings.steps else f"{settings.seconds:g} s",
            *(hardware.describe(), run.root),
        )
        logger = MetricsLogger(run, dataset, split.training) if hardware.is_chief else None
        Trainer(
            settings, runner, monitor, hardware, run, logger, checkpoint, request.callbacks
        ).train()
    elif initial.record and settings.allow_copies != initial.record.settings.allow_copies:
        files.write_atomic(run.record_file, record.encode())
    return (
        finalize_run(run, record, monitor, servable, feature_name) if hardware.is_chief else None
    ), was_finished


def _build_model(
    request: RunRequest, initial: InitialState, hardware: Hardware
) -> tuple[BaseGAN, RunRecord]:
    settings, dataset, source = initial.settings, initial.dataset, initial.warm_start
    variant_class, data = (
        request.get_variant_class(settings),
        dataset.compute_identity(settings.conditional),
    )
    if initial.record:
        architecture = Architecture.from_record(initial.record.network)
    else:
        architecture = model_builder.build_architecture(settings, variant_class, dataset)
        if source:
            architecture = source.adapt_architecture(
                architecture, source.keeps_fitted_weights(data, len(dataset))
            )
    # Automatic layer names order TensorFlow's sums, so they must not depend on earlier models.
    keras.utils.clear_session(free_memory=False)
    keras.utils.set_random_seed(settings.seed)
    configs, custom_builder = None, model_builder.get_custom_builder(request)
    with hardware.strategy.scope():
        if custom_builder:
            with factory.use_precision(hardware.precision):
                networks = custom_builder(architecture)
            generator, configs = (
                keras.tree.flatten(networks)[0],
                model_builder.serialize_networks(networks),
            )
            architecture = model_builder.validate_custom_generator(generator, architecture)
            settings = dataclasses.replace(
                settings, latent_size=architecture.latent_size or settings.latent_size
            )
        else:
            networks = factory.build_networks(architecture, hardware.precision)
        model = model_builder.build_model(
            settings, variant_class, networks, architecture, hardware.precision, hardware.xla
        )
    return model, RunRecord(
        settings,
        initial.overrides,
        data,
        dataclasses.asdict(architecture),
        configs,
        unet.get_geometry(architecture) if architecture.input_channels else {},
    )


def _create_batch_source(
    model: BaseGAN, dataset: Dataset, indices: np.ndarray, settings: Settings
) -> BatchSource:
    if model.spec.task != "generation":
        return TranslationBatchSource(dataset, indices, settings, model.spec.task != "unpaired")
    if model.feature_matching:
        return FeatureBatchSource(
            dataset, indices, settings, model.feature_matching[0].compute_vectors
        )
    return BatchSource(dataset, indices, settings)


def _fit_features(model: BaseGAN, dataset: Dataset, indices: np.ndarray) -> None:
    """Fit each generator's `FeatureMatching` to its target, any encoder and any `FrechetLoss`."""
    if frechet_loss := getattr(model, "frechet_loss", None):
        frechet_loss.fit_moments(dataset.examples, indices)
    for matching, domain in zip(model.feature_matching, (dataset, dataset.inputs), strict=False):
        assert domain
        candidates = indices if domain is dataset else np.arange(len(domain))
        batch = domain.get_batch(
            candidates[subsample_indices(len(candidates), _FITTED_IMAGE_COUNT)]
        )
        vectors = matching.fit_moments(batch["real"])
        if encoder := getattr(model, "encoder", None):
            maps = matching.whiten_maps(matching.split_vectors(np.float32(vectors)))
            thumbnails = [
                encoder.make_thumbnails(x / np.float32(127.5) - 1)
                for x in iterate_blocks(batch["real"])
            ]
            encoder.fit_projection(
                np.concatenate(thumbnails), maps, batch["labels"], len(candidates)
            )


def _initialize_weights(
    model: BaseGAN, initial: InitialState, record: RunRecord, indices: np.ndarray
) -> Checkpoint:
    start_time, source = time.perf_counter(), initial.warm_start
    keeps_fit = bool(source and source.keeps_fitted_weights(record.data, len(initial.dataset)))
    if source:
        source.copy_weights_to(model, record, keeps_fit)
    for network in model.critics if keeps_fit else (*model.generators, *model.critics):
        factory.initialize_from_data(network, initial.dataset, record.settings.seed, indices)
    _fit_features(model, initial.dataset, indices)
    return Checkpoint(Progress(seconds=time.perf_counter() - start_time), state.get_state(model))


def _synchronize_initial_checkpoint(
    checkpoint: Checkpoint, run: RunDirectory, record: RunRecord, hardware: Hardware
) -> Checkpoint:
    """The chief stores the record and the initial state, which the other workers then load."""
    if hardware.is_chief:
        for directory in () if checkpoint.progress.step else (run.checkpoints, run.best):
            for path in checkpoints.list_checkpoints(directory).values():
                path.unlink()
        files.write_atomic(run.record_file, record.encode())
        if not checkpoint.progress.step:
            checkpoints.save_checkpoint(run.checkpoints, checkpoint)
    (step,) = hardware.all_reduce_max(checkpoint.progress.step)
    shared = (
        checkpoint if hardware.is_chief else checkpoints.load_latest_checkpoint(run.checkpoints)
    )
    if not shared or shared.progress.step != step:
        raise ZooError(f"this worker does not see the chief's files; share --workdir={run.root}")
    return shared


def finalize_run(
    run: RunDirectory, record: RunRecord, monitor: Monitor, servable: Servable, feature_name: str
) -> ModelMetadata:
    """Write the assessment, report and export of the checkpoint that represents the run."""
    _log.info("Exporting.")
    selection = run.select_checkpoint()
    assert selection
    checkpoint, metadata = selection
    if (step := checkpoint.progress.step) != metadata.training["steps"]:
        _log.warning(
            "Later checkpoints are worse or copy training images, so the export is from step %d.",
            step,
        )
    state.restore_state(monitor.model, checkpoint)
    monitor.model.averaged_generator(into=monitor.ema_generator)
    memorisation = monitor.test_memorisation()
    if memorisation and memorisation.reveals_training_data and not record.settings.allow_copies:
        metadata.training["reveals_training_data"] = True
    assessment = assess_run(run, record, monitor, feature_name, memorisation)
    files.write_atomic(run.assessment, assessment.encode())
    write_report(run, record.settings, step, memorisation, assessment)
    servable = dataclasses.replace(servable, metadata=metadata)
    if metadata.translation:
        servable = create_servable(monitor.model, metadata, monitor.ema_generator)
    return export_servable(servable, run.export, DEFAULT_FORMATS, optional=["tflite_int8"])
