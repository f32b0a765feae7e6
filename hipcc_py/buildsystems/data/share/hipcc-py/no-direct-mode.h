/* ccache does not use its direct mode for a source that includes a file which mentions __TIME__.
   hipcc-py names this one to ccache where that mode could give an object for other targets or flags. */
