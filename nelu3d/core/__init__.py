"""Every layer shares these errors, progress reports, camera model, board and file formats."""
