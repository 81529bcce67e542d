@echo off
rem On Windows this installs nelu3d into .venv and runs its demo, as "make demo" does elsewhere.
setlocal
cd /d "%~dp0"
if exist .venv\installed goto demo

set PYTHON=py -3
%PYTHON% --version >nul 2>&1
if errorlevel 1 set PYTHON=python
%PYTHON% -c "import sys; sys.exit(not (sys.version_info >= (3, 11) and sys.maxsize > 2**32))" >nul 2>&1
if errorlevel 1 goto no_python
%PYTHON% -m venv .venv
if errorlevel 1 goto failed
.venv\Scripts\python -m pip install --editable .
if errorlevel 1 goto failed
.venv\Scripts\python -m nelu3d.ui.cli compile
if errorlevel 1 goto failed
echo installed> .venv\installed

:demo
.venv\Scripts\python -m nelu3d.ui.cli demo %*
exit /b %errorlevel%

:no_python
echo Error: nelu3d needs 64-bit Python 3.11 or later. Install it from python.org, and run this again.
goto stop

:failed
echo Error: the installation failed, for the reason above. Put that right, and run this again.

:stop
pause
exit /b 1
