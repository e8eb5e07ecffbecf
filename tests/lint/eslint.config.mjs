import js from '@eslint/js';

const MARKUP = ['innerHTML', 'outerHTML', 'insertAdjacentHTML', 'setHTMLUnsafe', 'createContextualFragment', 'srcdoc'];

export default [
  js.configs.recommended,
  {
    rules: {
      'no-undef': 'off', // tsc knows the browser's names.
      'no-restricted-properties': ['error', ...MARKUP.map(property => ({ property, message: 'Text stays text: use dom.js.' }))],
      'max-len': ['error', 140],
      eqeqeq: 'error',
      'no-eval': 'error',
      'no-new-func': 'error',
      'no-var': 'error',
      'prefer-const': 'error',
      quotes: ['error', 'single'],
      semi: 'error',
    },
  },
];
