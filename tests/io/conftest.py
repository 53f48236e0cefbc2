import numpy as np
import pytest
from pydicom import Dataset, FileMetaDataset, uid


def _write_dicom(path, pixels=None, *, bits=12, syntax=uid.ExplicitVRLittleEndian, **elements):
    pixels = np.arange(48 * 64, dtype=np.uint16).reshape(48, 64) if pixels is None else pixels
    header = Dataset()
    header.file_meta = FileMetaDataset()
    header.file_meta.TransferSyntaxUID = syntax if not syntax.is_compressed else uid.ExplicitVRLittleEndian
    header.SOPClassUID, header.SOPInstanceUID = uid.DigitalXRayImageStorageForPresentation, "1.2.3.4"
    header.Modality = "DX"
    header.PatientName, header.PatientID, header.PatientBirthDate = "Zzyzx^Quentin", "QZ998877", "19310417"
    colour = pixels.ndim == 3 and pixels.shape[2] == 3
    header.set_pixel_data(pixels, "RGB" if colour else "MONOCHROME2", bits, generate_instance_uid=False)
    header.file_meta.TransferSyntaxUID = syntax
    for keyword, value in elements.items():
        setattr(header, keyword, value)
    if syntax.is_compressed:
        header["PixelData"].is_undefined_length = True
        header["PixelData"].VR = "OB"
    path.parent.mkdir(parents=True, exist_ok=True)
    header.save_as(path, enforce_file_format=True)
    return path


@pytest.fixture
def write_dicom():
    """Writes a DX image, by default a 48 x 64 ramp, with a patient's identifiers and any further elements."""
    return _write_dicom


@pytest.fixture
def ramp():
    return np.arange(48 * 64, dtype=np.uint16).reshape(48, 64)


@pytest.fixture
def ellipse():
    """Gives the (row, column) points of an ellipse."""

    def points(centre=(60.3, 50.6), radii=(40.0, 25.0), count=200):
        angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
        return np.array(centre) + np.column_stack([np.cos(angles), np.sin(angles)]) * radii

    return points
