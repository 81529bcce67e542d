"""A camera description for the real GenApi library, so that ranges, locks and missing features behave as they do."""

from genicam import genapi

LOCKED_WHILE_STREAMING = {"Width", "Height", "PixelFormat", "TriggerMode", "TriggerSource", "TriggerActivation"}
ROW_TIME_US = 20
HEADER = (
    '<RegisterDescription ModelName="StandIn" VendorName="nelu3d" StandardNameSpace="None" SchemaMajorVersion="1" '
    'SchemaMinorVersion="1" SchemaSubMinorVersion="0" MajorVersion="1" MinorVersion="0" SubMinorVersion="0" '
    'ProductGuid="00000000-0000-0000-0000-000000000001" VersionGuid="00000000-0000-0000-0000-000000000002" '
    'xmlns="http://www.genicam.org/GenApi/Version_1_1">'
)


def as_left_by_a_viewer(width, height, formats, triggers):
    """Features by name: a bool, a list of choices with the current one first, (value, min, max[, step]),
    (value, min, max, unit), or a node's own XML.
    """
    features = {
        "Width": (16, 16, width, 2),
        "Height": (16, 16, height, 2),
        "OffsetX": (2, 0, width - 16, 2),
        "OffsetY": (2, 0, height - 16, 2),
        "PixelFormat": list(formats),
        "AcquisitionMode": ["SingleFrame", "Continuous"],
        "ExposureAuto": ["Continuous", "Off"],
        "GainAuto": ["Continuous", "Off"],
        "BalanceWhiteAuto": ["Continuous", "Off"],
        "ExposureTime": (5000.0, 20.0, 1e6),
        "Gain": (6.0, 0.0, 24.0),
        "Gamma": (0.7, 0.25, 4.0),
        "BlackLevel": (4.0, 0.0, 64.0),
        "ReverseX": True,
    }
    if triggers:
        features |= {
            "TriggerSelector": ["FrameStart"],
            "TriggerMode": ["On", "Off"],
            "TriggerSource": list(reversed(triggers)),
            "TriggerActivation": ["RisingEdge", "FallingEdge"],
        }
    return features


def node_map(features, deaf=(), read_only=(), locked_by=None):
    """A `deaf` choice takes a write without complaint and ignores it. `locked_by` names the node that locks one."""
    locked_by = locked_by or {}
    nodes = [_node(name, spec, name in deaf, name in read_only, locked_by.get(name)) for name, spec in features.items()]
    locks = '<Category Name="Root"/><Integer Name="TLParamsLocked"><Value>0</Value></Integer>'
    result = genapi.NodeMap()
    result.load_xml_from_string(f'<?xml version="1.0"?>{HEADER}{locks}{"".join(nodes)}</RegisterDescription>')
    return result


def _node(name, spec, deaf, read_only, locked_by):
    access = "<pIsLocked>TLParamsLocked</pIsLocked>" if name in LOCKED_WHILE_STREAMING and not locked_by else ""
    access += "<ImposedAccessMode>RO</ImposedAccessMode>" if read_only else ""
    access += f"<pIsLocked>{locked_by}</pIsLocked>" if locked_by else ""
    if isinstance(spec, str):
        return spec
    if isinstance(spec, bool):
        return f'<Boolean Name="{name}">{access}<Value>{int(spec)}</Value></Boolean>'
    if isinstance(spec, list):
        entries = "".join(f'<EnumEntry Name="{entry}"><Value>{i}</Value></EnumEntry>' for i, entry in enumerate(spec))
        return f'<Enumeration Name="{name}">{access}{entries}<pValue>{name}_via</pValue></Enumeration>' + _stored(
            name, "IntConverter", "0" if deaf else "FROM", "TO", 0
        )
    value, low, high, *step = spec
    limits = f"<Min>{low}</Min><Max>{high}</Max>"
    if step and isinstance(step[0], str):
        return f'<Float Name="{name}">{access}<Value>{value}</Value>{limits}<Unit>{step[0]}</Unit></Float>'
    if step:
        return f'<Integer Name="{name}">{access}<Value>{value}</Value>{limits}<Inc>{step[0]}</Inc></Integer>'
    if name.startswith("ExposureTime"):  # A sensor counts whole rows.
        return f'<Float Name="{name}">{access}<pValue>{name}_via</pValue>{limits}</Float>' + _stored(
            name, "Converter", f"FROM / {ROW_TIME_US}", f"TO * {ROW_TIME_US}", int(value / ROW_TIME_US)
        )
    return f'<Float Name="{name}">{access}<Value>{value}</Value>{limits}</Float>'


def _stored(name, kind, on_write, on_read, value):
    return (
        f'<{kind} Name="{name}_via"><FormulaTo>{on_write}</FormulaTo><FormulaFrom>{on_read}</FormulaFrom>'
        f"<pValue>{name}_stored</pValue><Slope>Varying</Slope></{kind}>"
        f'<Integer Name="{name}_stored"><Value>{value}</Value>'
        "<Min>0</Min><Max>1000000</Max></Integer>"
    )
